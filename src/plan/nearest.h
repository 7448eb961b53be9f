/* What a misspelt name was meant to be. Lists of names end with NULL. */
#ifndef PLAN_NEAREST_H
#define PLAN_NEAREST_H

typedef struct {
    char text[640];
} advice;

/* The valid spelling of a name given in any letter case, or NULL. */
const char *name_among(const char *name, const char *const *valid);
/* The end of a message: "; did you mean 'dtype'? (valid: dtype, size)". */
advice nearest_advice(const char *name, const char *const *valid);

#endif
