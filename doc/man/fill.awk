# Makes a manual page of its template, in which a line "@QUOTE command" stands for what the command prints.
sub(/^@QUOTE /, "") {
    print ".nf"
    while (($0 | getline line) > 0) {
        gsub(/\\/, "&e", line)
        gsub(/-/, "\\-", line)
        print "\\&" line
    }
    if (close($0) != 0) {
        exit 1
    }
    print ".fi"
    next
}

{
    gsub(/@VERSION@/, version)
    gsub(/@DOCDIR@/, docdir)
    gsub(/@PLUGINDIR@/, plugindir)
    print
}
