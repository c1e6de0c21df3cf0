#include "tools/fuzz/targets/layer/grammar.h"

#include <array>

namespace cordon::fuzz {
namespace {

constexpr auto kForms = std::to_array<std::string_view>({
    "file $p $m $t",
    "file $p 0100644 $t",
    "file $p 0120777 $l",
    "file $d 040$a -",
    "whiteout $p",
    "redirect $p $m $o",
    "redirect $d 040755 $o",
    "stub $p $b $m $o",
    "stub $p $b 0100644 $k",
    "body $b $m $t",
    "index $g $v $b $p $k $k",
    "hard $p $p",
    "garble $p $i $z",
    "resize $p $s",
    "tree $v",
    "host $p $m $t",
    "edit $p",
    "remove $p",
    "end",
    "begin $v",
    "restless",
    "manifest $i $z",
    "diff",
    "apply $b $b $q",
    "compare $t $t",
});

constexpr auto kKinds = std::to_array<Grammar::Kind>({
    {'p', "$n $n $d $d $d/$n $d/$n $p/$n $k $k $k $g $r $d/$r $x"},
    {'d', "a a b a/b dir dir dir/sub build deploy cargo out mnt .git .git/objects .ssh file"},
    {'k',
     "file setuid fifo twin dir/file dir/link dir/.env .ssh/key cargo/credentials deploy/plan "
     "build/a.lock .git/HEAD .git/config .git/objects/ab/cd mnt/point out/file"},
    {'n',
     "a b file sub keep .env .ssh a.lock .git HEAD hooks config .gitignore .envrc .vscode "
     ".cordon-apply"},
    {'g', ".git/index index"},
    {'r',
     ".cordon .cordon/record .cordon/entry .cordon/work .cordon/work/draft .cordon/files "
     ".cordon/files/{0}32"},
    {'x', "a%0a+b a%20%22%5c %1b%ff {n}255 $n $n $n $n $n {d/}9a"},
    {'o', "- / $d $d $d $k $p .. ../outside ../outside/file /outside dir/ dir//sub . %00"},
    {'l', "file .. ../outside ../outside/file /outside .ssh cordon: cordon:{0}32 cordon:../x"},
    {'m', "0100$a 0100$a 0106755 040$a 040$a 047777 0120777 010644 0140644 020644 0 -1"},
    {'a', "755 755 644 700 555 200 000"},
    {'t', "- text%0a $e $e $e$t $e$t a%0ab%0ac%0ad%0ae%0af%0ag%0ah%0ai%0aj%0a {$e}9$t $l"},
    {'e', "a%0a b%0a j%0a a %0a %00 *%0a !a%0a a/%0a **/b%0a /%0a @@%0a %5c%0a"},
    {'q', "- - - $p $d"},
    {'i', "0 1 4 7 11 13 15 19 33 47 69 70 72 100 130 160 190 250"},
    {'z', "%00 %01 %02 %04 %08 %7f %80 %ff {%ff}4 {%00}8 /"},
    {'s', "0 1 20 74 70000 0x1000001 0x4000000000000"},
    {'v', "0 1 2 2 3 4"},
    {'b', "0 1"},
});

}  // namespace

const Grammar kLayerGrammar{kForms, kKinds};

}  // namespace cordon::fuzz
