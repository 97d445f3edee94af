"""The table, in Markdown, as docs/performance.md has it."""

from bench.figures import Figure, Measure

# What `make bench JOULE=...` last gave for commit b125a8a, with the default latency.
JOULE_RECORDED: dict[Measure, float] = {
    Measure.JOIN: 5.33,
    Measure.JOIN_10: 26.57,
    Measure.JOIN_50: 97.72,
    Measure.CALLS_0: 29.5,
    Measure.WORKER_RSS: 68.21,
    Measure.WORKER_DIRTY: 53.23,
    Measure.LEADER_RSS: 68.21,
    Measure.LEADER_DIRTY: 53.23,
    Measure.CPU: 0.040,
}
JOULE_OTHERWISE = {
    Measure.LEADER_KILLED: "has no leader",
    Measure.LEADER_STOPPED: "has no leader",
}
RECORDED = "† Recorded in an earlier run. `make bench JOULE=CHECKOUT` measures Joule anew."
EXPLAINED = [Measure.JOIN_1000, Measure.COLD, Measure.VOTER, Measure.CALLS_3000]


def table(figures: list[Figure]) -> str:
    ours = {each.measure: each for each in figures if each.of == "muster"}
    fresh = {each.measure: each for each in figures if each.of == "Joule"}
    joule = {which: Figure(which, value) for which, value in JOULE_RECORDED.items()} | fresh
    if Measure.JOIN in ours and Measure.JOIN in joule:
        ours[Measure.JOIN_RATIO] = Figure(Measure.JOIN_RATIO, joule[Measure.JOIN].value / ours[Measure.JOIN].value)

    rows = [["Measure", "Release 0.1.0", "muster", "Joule", "Goal", "Met"]]
    for which in (each for each in Measure if each in ours or each in fresh):
        compared = Measure.JOIN if which is Measure.JOIN_RATIO else which
        beside = JOULE_OTHERWISE.get(which, "")
        if compared in joule:
            beside = joule[compared].amount + ("" if compared in fresh else "†")
        figure, goal, met = ours.get(which), "", ""
        if which.goal is not None:
            goal = f"{which.goal:g} {which.unit}"
            met = "" if not figure else "yes" if which.is_met_by(figure.value) else "**no**"
        rows.append([which.title, which.release, figure.amount if figure else "", beside, goal, met])

    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    text = "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
    details = "\n".join(f"- {which.title}: {ours[which].detail}." for which in EXPLAINED if which in ours)
    return "\n\n".join(filter(None, [text, RECORDED if "†" in text else "", details]))
