/* Packs in a format that is no longer read. They can take tens of gigabytes each. */
#pragma once

/* Removes those of every model in the store, with all that was made from them. `cache` is any one
 * model's: see struct stored_model. */
void stale_packs_remove(const char *cache);
