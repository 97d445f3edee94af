# Usage: awk -f keys.awk docs/configuration.md TEMPLATE
# Fills a template from the table under "Keys", so that the manual page and the completion have no list of their own:
# a line @KEYS@ becomes the page's entries, and @KEY_NAMES@ every SECTION.KEY=.

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

function roff(text,    out, code, link) {
    gsub(/\\/, "\\e", text)
    while (match(text, /\[[^][]*\]\([^)]*\)/)) {
        link = substr(text, RSTART + 1)
        text = substr(text, 1, RSTART - 1) substr(link, 1, index(link, "]") - 1) substr(text, RSTART + RLENGTH)
    }
    gsub(/\*\*/, "", text)
    while (match(text, /`[^`]*`/)) {
        code = substr(text, RSTART + 1, RLENGTH - 2)
        gsub(/-/, "\\-", code)
        out = out substr(text, 1, RSTART - 1) "\\fB" code "\\fR"
        text = substr(text, RSTART + RLENGTH)
    }
    return "\\&" out text
}

NR == FNR {
    if (/^## /)
        in_keys = $0 == "## Keys"
    if (!in_keys || split($0, cell, "|") != 5)
        next
    if (match(cell[2], /\[[a-z0-9_]+\]/)) {
        section = substr(cell[2], RSTART + 1, RLENGTH - 2)
        entries = entries ".SS [" section "]\n"
    } else if (section && cell[2] ~ /`/) {
        fallback = trim(cell[3]) == "required" ? "Required" : "Default: " trim(cell[3])
        entries = entries ".TP\n" roff(trim(cell[2])) "\n" roff(fallback) ".\n.br\n" roff(trim(cell[4])) ".\n"
        for (keys = cell[2]; match(keys, /[a-z0-9_]+/); keys = substr(keys, RSTART + RLENGTH))
            names = names (names ? " " : "") section "." substr(keys, RSTART, RLENGTH) "="
    }
    next
}

$0 == "@KEYS@" {
    printf "%s", entries
    next
}

{
    sub(/@KEY_NAMES@/, names)
    print
}
