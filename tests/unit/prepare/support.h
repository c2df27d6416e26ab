/* Prepared models for these tests, and ways to judge them. */
#pragma once

#include "engine/prepare/steps.h"
#include "engine/run/session.h"
#include "tests/support/synthetic.h"

#define TRAINED_OPT "tests/fixtures/trained-opt"
#define SAFE 0.02
#define FAST 0.10

enum { CHUNK_TOKENS = 512, MAX_TEST_LAYERS = 8 };

/* Fails the test with the message in a `struct error err`. */
#define MUST(call) cr_assert(call, "%s", err.message)

struct subject {
    struct recipe recipe; /* for the trained OPT, in an empty folder */
    struct model *model;
    struct preparation *preparation;
    struct token_list unseen; /* text that nothing is fitted to */
    bool synthetic;
};

struct subject subject_trained(void);
/* Takes `model`, from synthetic_model(), and prepares it on the bundled text. Only records get
 * selectors. */
struct subject subject_synthetic(struct model *model, enum selector_kind selector,
                                 const struct progress *progress);
/* With a vocabulary to suit the trained OPT's tokenizer. */
struct model *synthetic_model(struct synthetic spec);
enum prepared subject_reopen(struct subject *s);
void subject_close(struct subject *s);

struct session *subject_session(const struct subject *s);

struct verdict {
    double kl, worst_logit_change;
    double perplexity, dense_perplexity;
    struct tally layers[MAX_TEST_LAYERS];
};

/* Scores the second half of each of the first `chunks` of `tokens`, densely and under `selectors`.
 */
struct verdict judge(const struct subject *s, const struct selector *selectors,
                     const struct token_list *tokens, int chunks, int length);

/* Different words, each naming its own number: "w0 w1 w2 ...". For the caller to free. */
char *numbered_words(int count);
