// The C interface of lshdb: open a file or a store, search it, and read its rows. See docs/c.md.
//
// - A call that can fail returns NULL, or an error that the caller frees. After an error, its outputs are NULL or 0.
// - Texts are UTF-8, and end with a zero byte. An integer id is given as its digits.
// - Arguments are copied, or read only during the call. A NULL that is not documented as allowed is an error;
//   a call that cannot fail then does nothing, or returns NULL or 0.
// - Any number of threads may use one index, and share whatever a call takes as const.

#ifndef LSHDB_H
#define LSHDB_H

// Generated from c/src. To write it again: LSHDB_WRITE_HEADER=1 cargo test -p lshdb-c --features header

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What kind of error it is. Later releases may add kinds.
typedef enum lshdb_code {
  // No error: that of NULL.
  LSHDB_CODE_OK = 0,
  // A wrong argument, query or filter, or a file that is not the index expected.
  LSHDB_CODE_BAD_INPUT = 1,
  // There is no such file.
  LSHDB_CODE_NOT_FOUND = 2,
  // No row has the id.
  LSHDB_CODE_MISSING_ID = 3,
  // The index is damaged.
  LSHDB_CODE_CORRUPT = 4,
  // The file was overwritten while it was open. `lshdb_refresh` moves to the new content.
  LSHDB_CODE_CHANGED = 5,
  // The file was written for a later release.
  LSHDB_CODE_UNSUPPORTED = 6,
  // The disk or a server failed.
  LSHDB_CODE_IO = 7,
  // A bug in lshdb. The index can still be used.
  LSHDB_CODE_INTERNAL = 8,
} lshdb_code;

// Why a call failed.
typedef struct lshdb_error lshdb_error;

// The answer to one query, nearest first. The pointers that it gives out last until it is freed.
typedef struct lshdb_found lshdb_found;

// An open file or store. Each call sees one snapshot of it.
typedef struct lshdb_index lshdb_index;

// How to open an index.
typedef struct lshdb_options lshdb_options;

// The options of a search. It can serve any number of searches, of any index.
typedef struct lshdb_query lshdb_query;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The release of the library, such as "0.2.0".
const char *lshdb_version(void);

// Frees a text that a call handed over through a `char **`.
void lshdb_text_free(char *text);

// The kind of an error.
enum lshdb_code lshdb_error_code(const struct lshdb_error *error);

// What failed, where, and what to do. It lasts as long as the error.
const char *lshdb_error_message(const struct lshdb_error *error);

// Frees an error.
void lshdb_error_free(struct lshdb_error *error);

// The number of results.
size_t lshdb_found_count(const struct lshdb_found *found);

// The exact distance of each result, or NULL if there is none.
const float *lshdb_found_distances(const struct lshdb_found *found);

// The id of each result, or NULL if there is none or the ids are texts.
const uint64_t *lshdb_found_ids(const struct lshdb_found *found);

// One result's id as a text, whatever its kind, or NULL past the last. `length` may be NULL; it is for ids that hold a zero byte.
const char *lshdb_found_id(const struct lshdb_found *found,
                           size_t rank,
                           size_t *length);

// One result's selected columns as a JSON object. NULL past the last, and if the query selected none.
const char *lshdb_found_payload(const struct lshdb_found *found, size_t rank);

// The text for `lshdb_query_after`, or NULL if no page follows.
const char *lshdb_found_cursor(const struct lshdb_found *found);

// Frees an answer.
void lshdb_found_free(struct lshdb_found *found);

// Opens the file or the store at a path or a URL. `options` may be NULL.
struct lshdb_error *lshdb_open(const char *path, const struct lshdb_options *options, struct lshdb_index **index);

// Closes an index, which no other thread may still be using. What its searches found stays valid.
void lshdb_close(struct lshdb_index *index);

// Moves to the file or the commit that is now at the path, after verifying what is new. Other threads may search meanwhile.
// After an error the index is as it was. `moved` may be NULL.
struct lshdb_error *lshdb_refresh(const struct lshdb_index *index,
                                  bool *moved);

// Reads every byte from the disk, and checks it.
struct lshdb_error *lshdb_verify(const struct lshdb_index *index);

// The number of rows.
size_t lshdb_rows(const struct lshdb_index *index);

// The values in a vector, or the bytes in a bit string; 0 for texts and sets.
size_t lshdb_dim(const struct lshdb_index *index);

// What `lshdb info` prints, as JSON: the metric, the columns, the metadata, the digest and the sizes. Free it with
// `lshdb_text_free`.
struct lshdb_error *lshdb_info(const struct lshdb_index *index, char **json);

// The default options, to be freed.
struct lshdb_options *lshdb_options_new(void);

// Checks every byte on opening. Otherwise each block is checked when it is first used.
void lshdb_options_verify(struct lshdb_options *options, bool verify);

// Reads the file into the page cache on opening, so that the first searches do not wait for the disk.
void lshdb_options_warm(struct lshdb_options *options, bool warm);

// Fetches from a URL only what searches read, into a cache of at most `cache_bytes` on the disk; 0 is the default size.
void lshdb_options_lazy(struct lshdb_options *options, bool lazy, uint64_t cache_bytes);

// "mmap", or "pread" to copy and check every read in place of mapping the file.
struct lshdb_error *lshdb_options_io(struct lshdb_options *options, const char *io);

// Refuses an index without this metadata, such as the model that the queries will come from. Calls add up.
struct lshdb_error *lshdb_options_expect(struct lshdb_options *options, const char *key, const char *value);

// Refuses an index that records another digest, which is given in hex.
struct lshdb_error *lshdb_options_digest(struct lshdb_options *options, const char *digest);

// Frees options. An index that was opened with them keeps its own copy.
void lshdb_options_free(struct lshdb_options *options);

// Makes the options for the `k` nearest rows, to be freed. With a `k` of 0 a search gives 10, or all that are within its radius
// or threshold.
struct lshdb_query *lshdb_query_new(size_t k);

// The expected share of the true results that come back. The default is 0.95, and 1 measures every row.
void lshdb_query_recall(struct lshdb_query *query, double recall);

// Leaves out the rows that are further than this.
void lshdb_query_radius(struct lshdb_query *query, float radius);

// Leaves out the rows of less similarity: the cosine of vectors, or the intersection over union of texts and sets.
void lshdb_query_threshold(struct lshdb_query *query, double threshold);

// Chooses results that are far from each other too, by maximal marginal relevance. `diversity` is from 0 to 1.
// They come from the nearest `candidates`, or if that is 0, from five times `k`.
void lshdb_query_diversity(struct lshdb_query *query, double diversity, size_t candidates);

// The threads that share a batch. The default, 0, is one a core.
void lshdb_query_threads(struct lshdb_query *query, size_t threads);

// Admits only the rows that meet an SQL condition, and any that were given before. `params` is NULL, or JSON:
// a list for `?`, or an object for `:name`.
struct lshdb_error *lshdb_query_where(struct lshdb_query *query, const char *condition, const char *params);

// Admits only the rows with these integer ids. For ids that are texts, give the condition `id IN (?)`.
struct lshdb_error *lshdb_query_among(struct lshdb_query *query, const uint64_t *ids, size_t count);

// Returns these payload columns with each result. With a `count` of 0, all columns.
struct lshdb_error *lshdb_query_select(struct lshdb_query *query, const char *const *columns, size_t count);

// Makes `k` count groups of rows that share a value in a column. Each gives its nearest `size` rows.
struct lshdb_error *lshdb_query_group_by(struct lshdb_query *query, const char *column, size_t size);

// Gives the page that follows the cursor of `lshdb_found_cursor`. With NULL, the first page.
struct lshdb_error *lshdb_query_after(struct lshdb_query *query, const char *cursor);

// Frees a query.
void lshdb_query_free(struct lshdb_query *query);

// Copies a row's `dim` values to `vector`. After an error it is untouched.
struct lshdb_error *lshdb_get(const struct lshdb_index *index, const char *id, float *vector, size_t dim);

// As `lshdb_get`, for a bit string of `length` bytes.
struct lshdb_error *lshdb_get_bits(const struct lshdb_index *index, const char *id, uint8_t *bits, size_t length);

// A row's text as a JSON string, or its set as a JSON list. Free it with `lshdb_text_free`.
struct lshdb_error *lshdb_get_document(const struct lshdb_index *index, const char *id, char **json);

// A row's payload as a JSON object. Free it with `lshdb_text_free`.
struct lshdb_error *lshdb_get_payload(const struct lshdb_index *index, const char *id, char **json);

// The rows nearest to a vector of `dim` values. Free them with `lshdb_found_free`.
struct lshdb_error *lshdb_search(const struct lshdb_index *index,
                                 const struct lshdb_query *query,
                                 const float *vector,
                                 size_t dim,
                                 struct lshdb_found **found);

// As `lshdb_search`, for `count` vectors that lie one after another, on every core. `found` has room for `count` answers.
struct lshdb_error *lshdb_search_batch(const struct lshdb_index *index,
                                       const struct lshdb_query *query,
                                       const float *vectors,
                                       size_t count,
                                       size_t dim,
                                       struct lshdb_found **found);

// The rows nearest to a bit string of `length` bytes.
struct lshdb_error *lshdb_search_bits(const struct lshdb_index *index,
                                      const struct lshdb_query *query,
                                      const uint8_t *bits,
                                      size_t length,
                                      struct lshdb_found **found);

// The rows nearest to a text, in an index of texts or sets.
struct lshdb_error *lshdb_search_text(const struct lshdb_index *index,
                                      const struct lshdb_query *query,
                                      const char *document,
                                      struct lshdb_found **found);

// The rows nearest to a set of texts and integers. Either count may be 0.
struct lshdb_error *lshdb_search_set(const struct lshdb_index *index,
                                     const struct lshdb_query *query,
                                     const char *const *words,
                                     size_t word_count,
                                     const int64_t *numbers,
                                     size_t number_count,
                                     struct lshdb_found **found);

// The rows nearest to a stored row, which is left out.
struct lshdb_error *lshdb_search_id(const struct lshdb_index *index,
                                    const struct lshdb_query *query,
                                    const char *id,
                                    struct lshdb_found **found);

// The number of rows that a query's filter admits.
struct lshdb_error *lshdb_count(const struct lshdb_index *index, const struct lshdb_query *query, size_t *count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LSHDB_H */
