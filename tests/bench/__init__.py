"""`make bench`: the release build with its default settings, in the rig. docs/performance.md has the method."""
