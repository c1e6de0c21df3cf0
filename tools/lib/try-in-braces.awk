# TRY returns from the middle of an expression. If that is a braced list, GCC does not destroy the
# members that it has already made, so they leak. This reports each TRY that follows a comma there.

FNR == 1 { depth = 0 }

{
  line = $0
  gsub(/"([^"\\]|\\.)*"|'([^'\\]|\\.)'/, "", line)
  sub(/\/\/.*/, "", line)
  while (match(line, /TRY\(|[][(){},;]/)) {
    token = substr(line, RSTART, RLENGTH)
    before = before substr(line, 1, RSTART - 1)
    line = substr(line, RSTART + RLENGTH)
    if (token == "TRY(") check()
    if (token ~ /[[({]$/) {
      # A block follows a space, and a list does not, unless it is assigned, returned or passed.
      is_list[++depth] = token == "{" && (before !~ / $/ || before ~ /(=|return|,|[({]) +$/)
      is_block[depth] = token == "{" && !is_list[depth]
      has_comma[depth] = 0
    } else if (token ~ /[])}]/) {
      depth--
    } else if (token == ",") {
      has_comma[depth] = 1
    }
    before = token
  }
  before = before line " "
}

function check(level) {
  for (level = depth; level > 0 && !is_block[level]; level--) {
    if (is_list[level] && has_comma[level]) {
      print FILENAME ":" FNR ": TRY in a braced list leaks the earlier members; name its value first"
      failed = 1
      return
    }
  }
}

END { exit failed }
