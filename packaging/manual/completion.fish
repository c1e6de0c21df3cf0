# Completes cordon's command line. Before there is a verb, "cordon" stands for one.

set -g __cordon_valued # VERB/OPTION for each option that takes a value.
set -g __cordon_commands # VERB/N if the operand after N others is a command, which ends the options.

# Prints the verb, how many operands it has so far, whether an option may follow, and any --root.
function __cordon_position
    set -l verb cordon
    set -l count 0
    set -l takes_options yes
    set -l pending
    set -l root
    for word in (commandline -opc)[2..]
        if set -q pending[1]
            test "$pending" = --root; and set root --root=$word
            set pending
        else if test $takes_options = yes; and string match -q -- '-*' $word
            test "$word" = --; and set takes_options no
            string match -q -- '--root=*' $word; and set root $word
            contains -- $verb/$word $__cordon_valued; and set pending $word
        else if test "$verb" = cordon
            set verb $word
        else
            contains -- $verb/$count $__cordon_commands; and set takes_options no
            set count (math $count + 1)
        end
    end
    printf '%s\n' $verb $count $takes_options $root
end

function __cordon_takes_options --argument-names verb
    set -l position (__cordon_position)
    test "$position[1]" = $verb -a $position[3] = yes
end

function __cordon_at --argument-names verb comparison count
    set -l position (__cordon_position)
    test "$position[1]" = $verb -a $position[2] $comparison $count
end

function __cordon_containers
    set -l program (commandline -opc)[1]
    command -q $program; and $program (__cordon_position)[4..] list --quiet 2>/dev/null
end

function __cordon_signals
    command kill -l | string split -n ' '
end

complete -c cordon -f
complete -c cordon -n '__cordon_at cordon -eq 0' -a help -d 'Print the help of a command'
# @TABLES@
