#compdef cordon

# _cordon_look_up VERB sets `specs` for _arguments. An empty VERB stands for what comes before one.
# @TABLES@

_cordon_containers() {
  local expl
  local -a ids=(${(f)"$(${~program} $root list --quiet 2>/dev/null)"})
  _wanted containers expl container compadd -a ids
}

_cordon() {
  local curcontext=$curcontext program=$words[1] state state_descr line
  local -a specs root
  local -A opt_args
  _cordon_look_up ''
  _arguments -C $specs '(-): :_cordon_verbs' '(-)*:: :->verb' && return
  [[ $state == verb ]] || return
  [[ -z $opt_args[--root] ]] || root=(--root ${${(Q)opt_args[--root]}/#\~\//$HOME/})
  curcontext=${curcontext%:*:*}:cordon-$words[1]:
  _cordon_look_up $words[1]
  _arguments -S $specs
}

_cordon "$@"
