#include "tui/text/languages.h"

#include <string.h>

#include "engine/base/buffer.h"
#include "tui/text/words.h"

#define SLASH_COMMENTS "//", "/*", "*/"
#define HASH_COMMENTS "#", NULL, NULL

static const struct language languages[] = {
    {"c h cpp c++ cc cxx hpp cuda cu objc glsl", SLASH_COMMENTS, "\"'", DIRECTIVES,
     "auto break case catch class const constexpr continue default delete do else enum explicit "
     "extern false for friend goto if inline namespace new noexcept NULL nullptr operator override "
     "private protected public restrict return sizeof static struct switch template this throw "
     "true try typedef typename union using virtual volatile while",
     "bool char double FILE float int int8_t int16_t int32_t int64_t long short signed size_t "
     "string uint8_t uint16_t uint32_t uint64_t unsigned vector void"},
    {"python py python3 pycon", HASH_COMMENTS, "\"'", TRIPLE_QUOTES | CAPITAL_TYPES,
     "and as assert async await break case class continue def del elif else except False finally "
     "for from global if import in is lambda match None nonlocal not or pass raise return True "
     "try while with yield",
     "bool bytes dict float int list object self set str tuple"},
    {"javascript js jsx mjs node typescript ts tsx", SLASH_COMMENTS, "\"'`", CAPITAL_TYPES,
     "as async await break case catch class const continue default delete do else enum export "
     "extends false finally for from function if implements import in instanceof interface let "
     "new null of private public readonly return static super switch this throw true try type "
     "typeof undefined var while yield",
     "any boolean never number string unknown void"},
    {"rust rs", SLASH_COMMENTS, "\"", CAPITAL_TYPES,
     "as async await break const continue crate dyn else enum extern false fn for if impl in let "
     "loop match mod move mut pub ref return self static struct super trait true type unsafe use "
     "where while",
     "bool char f32 f64 i8 i16 i32 i64 isize str u8 u16 u32 u64 usize"},
    {"go golang", SLASH_COMMENTS, "\"'`", 0,
     "break case chan const continue default defer else fallthrough false for func go goto if "
     "import interface map nil package range return select struct switch true type var",
     "any bool byte error float32 float64 int int32 int64 rune string uint uint8 uint32 uint64"},
    {"java kotlin kt scala csharp cs c# dart groovy", SLASH_COMMENTS, "\"'",
     CAPITAL_TYPES | TRIPLE_QUOTES,
     "abstract async await break case catch class const continue def default do else enum extends "
     "false final finally for foreach fun if implements import in instanceof interface is "
     "namespace new null object override package private protected public record return static "
     "super switch this throw throws true try using val var when while",
     "bool boolean byte char decimal double float int long short string void"},
    {"swift", SLASH_COMMENTS, "\"", CAPITAL_TYPES | TRIPLE_QUOTES,
     "as async await break case catch class continue default defer do else enum extension false "
     "for func guard if import in init let nil private protocol public return self static struct "
     "switch throw throws true try var where while",
     NULL},
    {"sh bash shell zsh fish console ksh", HASH_COMMENTS, "\"'", SIGILS,
     "case do done elif else esac exit export fi for function if in local return select set then "
     "until while",
     "cd echo eval exec printf read source sudo test trap"},
    {"ruby rb", HASH_COMMENTS, "\"'", CAPITAL_TYPES | SIGILS,
     "and begin break case class def do else elsif end ensure false for if in module next nil not "
     "or raise require rescue return self then true unless until when while yield",
     NULL},
    {"php", SLASH_COMMENTS, "\"'", SIGILS | CAPITAL_TYPES,
     "as break case catch class const continue echo else elseif extends false fn for foreach "
     "function if implements namespace new null private protected public require return static "
     "switch throw true try use while",
     "array bool float int string void"},
    {"perl pl", HASH_COMMENTS, "\"'", SIGILS,
     "die else elsif for foreach if last my next our package return sub unless use while", NULL},
    {"lua", "--", "--[[", "]]", "\"'", 0,
     "and break do else elseif end false for function goto if in local nil not or repeat return "
     "then true until while",
     NULL},
    {"r julia jl", HASH_COMMENTS, "\"", 0,
     "begin break else elseif end FALSE false for function if in NA next NULL repeat return "
     "struct TRUE true using while",
     NULL},
    {"haskell hs elm", "--", "{-", "-}", "\"", CAPITAL_TYPES,
     "case class data deriving do else if import in instance let module newtype of then type where",
     NULL},
    {"sql sqlite mysql postgresql psql", "--", "/*", "*/", "'\"", ANY_CASE,
     "add all alter and as asc begin between by case commit create default delete desc distinct "
     "drop else end exists foreign from group having in index inner insert into is join key left "
     "like limit not null on or order outer primary references right select set table then union "
     "unique update values view when where with",
     "bigint blob boolean char date decimal float int integer real text timestamp varchar"},
    {"json jsonc json5 jsonl", SLASH_COMMENTS, "\"", KEYS, "false null true", NULL},
    {"yaml yml", HASH_COMMENTS, "\"", KEYS, "false no null true yes", NULL},
    {"toml ini conf cfg", HASH_COMMENTS, "\"'", 0, "false true", NULL},
    {"css scss less", NULL, "/*", "*/", "\"'", KEYS, "auto important import inherit media none",
     NULL},
    {"html xml svg vue", NULL, "<!--", "-->", "\"", TAGS, NULL, NULL},
    {"make makefile cmake", HASH_COMMENTS, "\"", SIGILS | KEYS,
     "define else endef endif ifdef ifeq ifndef ifneq include", NULL},
    {"dockerfile docker", HASH_COMMENTS, "\"'", SIGILS,
     "ADD ARG AS CMD COPY ENTRYPOINT ENV EXPOSE FROM LABEL RUN USER VOLUME WORKDIR", NULL},
    {"diff patch", NULL, NULL, NULL, "", PATCH, NULL, NULL},
};

const struct language *language_find(const char *label)
{
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (words_hold_any_case(languages[i].names, label, strcspn(label, " ,{:")))
            return &languages[i];
    return NULL;
}
