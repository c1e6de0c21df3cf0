# shellcheck shell=bash
# Completes cordon's command line. It needs nothing from the bash-completion package.

# _cordon_look_up VERB sets what to offer for each of its `options`, for its first `operands` and
# for the `rest` of them. An empty VERB stands for what comes before one.
# @TABLES@

# Sets `words` to those up to the cursor, joined again where bash split them at = or :.
_cordon_read_words() {
  local word line=" $COMP_LINE"
  for word in "${COMP_WORDS[@]:0:COMP_CWORD+1}"; do
    if [[ $line == [[:space:]]* ]]; then words+=("$word"); else words[-1]+=$word; fi
    line=${line#*"$word"}
  done
}

# _cordon_offer KIND PREFIX
_cordon_offer() {
  local word candidates=()
  case $1 in
    file) compopt -o default ;;
    directory) compopt -o dirnames ;;
    command) compopt -o default && mapfile -t candidates < <(compgen -c -- "$2") ;;
    signal) mapfile -t candidates < <(compgen -A signal SIG | sed -e '/JUNK/d' -e 's/^SIG//') ;;
    container)
      mapfile -t candidates < <("${words[0]/#\~\//$HOME/}" "${root[@]}" list --quiet 2>/dev/null)
      ;;
    'words '*) read -ra candidates <<<"${1#words }" ;;
  esac
  for word in "${candidates[@]}"; do
    [[ $word != "$2"* ]] || COMPREPLY+=("$word")
  done
}

_cordon() {
  local -A options
  local words=() operands=() root=() rest word kind verb='' pending='' count=0 takes_options=1
  COMPREPLY=()
  _cordon_read_words
  _cordon_look_up ''
  for word in "${words[@]:1:${#words[@]}-2}"; do
    if ((takes_options)) && [[ ! $pending && $word == --?*=* ]]; then
      pending=${word%%=*} word=${word#*=}
    fi
    if [[ $pending ]]; then
      [[ $pending != --root ]] || root=(--root "${word/#\~\//$HOME/}")
      pending=''
    elif ((takes_options)) && [[ $word == -- ]]; then
      takes_options=0
    elif ((takes_options)) && [[ $word == -?* ]]; then
      [[ ${options[$word]-flag} == flag ]] || pending=$word
    elif [[ ! $verb ]]; then
      verb=$word
      _cordon_look_up "$verb"
    else
      [[ ${operands[count]-} != command ]] || takes_options=0
      ((++count))
    fi
  done

  word=${words[-1]} kind=${operands[count]-$rest}
  if [[ $pending ]]; then
    kind=${options[$pending]}
  elif ((takes_options)) && [[ $word == --?*=* ]]; then
    kind=${options[${word%%=*}]-text}
  elif ((takes_options)) && [[ $word == -* ]]; then
    kind="words ${!options[*]}"
  fi
  _cordon_offer "$kind" "$2"
}

complete -F _cordon cordon
