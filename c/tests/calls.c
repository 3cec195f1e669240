// Makes every call of the header. python/tests/test_c.py builds the indexes, and runs this in their folder.

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lshdb.h"

#define CHECK(holds) ((holds) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #holds), exit(1)))
#define OK(call) expect(__LINE__, call, LSHDB_CODE_OK, "")
#define FAILS(call, code, cause) expect(__LINE__, call, LSHDB_CODE_##code, cause)
#define SAME(a, b) CHECK((a) != NULL && strcmp(a, b) == 0)

static void expect(int line, lshdb_error *error, lshdb_code code, const char *cause) {
    const char *message = error ? lshdb_error_message(error) : "";
    if (lshdb_error_code(error) != code || !strstr(message, cause)) {
        fprintf(stderr, "line %d: code %d, \"%s\"\n", line, (int)lshdb_error_code(error), message);
        exit(1);
    }
    lshdb_error_free(error);
}

// Checks an answer's ids, and frees it.
static void has(int line, lshdb_found *found, const char *expected) {
    char ids[200] = "";
    for (size_t rank = 0; rank < lshdb_found_count(found); rank++) {
        strcat(strcat(ids, rank ? " " : ""), lshdb_found_id(found, rank, NULL));
    }
    if (strcmp(ids, expected) != 0) {
        fprintf(stderr, "line %d: found \"%s\"\n", line, ids);
        exit(1);
    }
    lshdb_found_free(found);
}

#define FINDS(call, expected) (OK(call), has(__LINE__, found, expected))

static const float ORIGIN[2] = {0, 0};

// Row n of line.lsh is (n, 0), for n below 100, with the columns `parity` and `square`.
static void searching(const lshdb_index *index) {
    lshdb_query *query = lshdb_query_new(3);
    lshdb_found *found, *both[2];
    const char *columns[] = {"square"};
    const float two[] = {10.25f, 0, 99, 0};
    const uint64_t allowed[] = {3, 4, 5, 7, 50};
    size_t count;

    OK(lshdb_search(index, query, two, 2, &found));
    CHECK(lshdb_found_ids(found)[1] == 11 && lshdb_found_distances(found)[1] == 0.75f);
    CHECK(!lshdb_found_payload(found, 0) && !lshdb_found_id(found, 3, &count) && count == 0);
    OK(lshdb_query_after(query, lshdb_found_cursor(found)));
    has(__LINE__, found, "10 11 9");
    FINDS(lshdb_search(index, query, two, 2, &found), "12 8 13");
    OK(lshdb_query_after(query, NULL));
    FINDS(lshdb_search_id(index, query, "0", &found), "1 2 3");
    lshdb_query_threads(query, 2);
    OK(lshdb_search_batch(index, query, two, 2, 2, both));
    has(__LINE__, both[0], "10 11 9");
    has(__LINE__, both[1], "99 98 97");
    OK(lshdb_search_batch(index, query, NULL, 0, 2, NULL));

    OK(lshdb_query_where(query, "parity = ? AND square > ?", "[\"odd\", 1]"));
    OK(lshdb_query_select(query, columns, 1));
    OK(lshdb_search(index, query, ORIGIN, 2, &found));
    SAME(lshdb_found_payload(found, 1), "{\"square\":25}");
    has(__LINE__, found, "3 5 7");
    OK(lshdb_query_where(query, "square NOT IN (:squares)", "{\"squares\": [25]}"));
    OK(lshdb_query_among(query, allowed, 5));
    FINDS(lshdb_search(index, query, ORIGIN, 2, &found), "3 7");
    OK(lshdb_count(index, query, &count));
    CHECK(count == 2);
    lshdb_query_free(query);

    query = lshdb_query_new(0);
    lshdb_query_radius(query, 11);
    FINDS(lshdb_search(index, query, ORIGIN, 2, &found), "0 1 2 3 4 5 6 7 8 9 10 11");
    OK(lshdb_query_group_by(query, "parity", 2));
    FINDS(lshdb_search(index, query, ORIGIN, 2, &found), "0 2 1 3");
    lshdb_query_free(query);

    query = lshdb_query_new(2);
    lshdb_query_diversity(query, 1, 30);
    FINDS(lshdb_search(index, query, ORIGIN, 2, &found), "0 29");
    lshdb_query_free(query);
}

static void getting(const lshdb_index *index) {
    float vector[2];
    char *json;
    CHECK(lshdb_rows(index) == 100 && lshdb_dim(index) == 2);
    OK(lshdb_get(index, "7", vector, 2));
    CHECK(vector[0] == 7 && vector[1] == 0);
    OK(lshdb_get_payload(index, "7", &json));
    SAME(json, "{\"parity\":\"odd\",\"square\":49}");
    lshdb_text_free(json);
    OK(lshdb_info(index, &json));
    CHECK(strstr(json, "\"metric\":\"l2\""));
    lshdb_text_free(json);
}

static void other_rows(void) {
    lshdb_index *index;
    lshdb_query *query = lshdb_query_new(1);
    lshdb_found *found;
    const char *words[] = {"red"};
    const int64_t numbers[] = {-7};
    uint8_t bits[] = {0xfe};
    char *json;
    size_t length;

    OK(lshdb_open("bits.lsh", NULL, &index));
    FINDS(lshdb_search_bits(index, query, bits, 1, &found), "1");
    OK(lshdb_get_bits(index, "1", bits, 1));
    CHECK(bits[0] == 0xff);
    FAILS(lshdb_search(index, query, ORIGIN, 1, &found), BAD_INPUT, "hamming");
    lshdb_close(index);

    OK(lshdb_open("texts.lsh", NULL, &index));
    lshdb_query_threshold(query, 0.6);
    FINDS(lshdb_search_text(index, query, "The quick brown fox!", &found), "f\xc3\xbc" "chse");
    FINDS(lshdb_search_text(index, query, "Nothing of the sort", &found), "");
    OK(lshdb_get_document(index, "f\xc3\xbc" "chse", &json));
    SAME(json, "\"The quick brown fox\"");
    lshdb_text_free(json);
    OK(lshdb_search_set(index, query, words, 1, numbers, 1, &found));
    lshdb_close(index);
    CHECK(!lshdb_found_ids(found) && !memcmp(lshdb_found_id(found, 0, &length), "a\0b", 4) && length == 3);
    lshdb_found_free(found);
    lshdb_query_free(query);
}

static void errors(const lshdb_index *index) {
    lshdb_index *other = (lshdb_index *)1;
    lshdb_options *options = lshdb_options_new();
    lshdb_query *query = lshdb_query_new(1);
    lshdb_found *found = (lshdb_found *)1;
    float vector[3] = {0, 0, 0};

    FAILS(lshdb_open("absent.lsh", NULL, &other), NOT_FOUND, "absent.lsh");
    CHECK(other == NULL);
    FAILS(lshdb_open(NULL, NULL, &other), BAD_INPUT, "path is NULL");
    FAILS(lshdb_open("\xff", NULL, &other), BAD_INPUT, "UTF-8");
    FAILS(lshdb_open("line.lsh", NULL, NULL), BAD_INPUT, "index is NULL");
    OK(lshdb_open("damaged.lsh", options, &other));
    FAILS(lshdb_verify(other), CORRUPT, "damage");
    lshdb_close(other);
    lshdb_options_verify(options, true);
    FAILS(lshdb_open("damaged.lsh", options, &other), CORRUPT, "damage");
    FAILS(lshdb_options_io(options, "magic"), BAD_INPUT, "magic");
    OK(lshdb_options_expect(options, "model", "two"));
    FAILS(lshdb_open("line.lsh", options, &other), BAD_INPUT, "two");
    OK(lshdb_options_digest(options, "0000000000000000000000000000000000000000000000000000000000000000"));
    FAILS(lshdb_open("line.lsh", options, &other), BAD_INPUT, "digest");
    lshdb_options_free(options);

    FAILS(lshdb_search(index, query, vector, 3, &found), BAD_INPUT, "2 dimensions");
    CHECK(found == NULL && lshdb_found_count(found) == 0);
    FAILS(lshdb_search(NULL, query, vector, 2, &found), BAD_INPUT, "index is NULL");
    FAILS(lshdb_search(index, NULL, vector, 2, &found), BAD_INPUT, "query is NULL");
    FAILS(lshdb_search(index, query, NULL, 2, &found), BAD_INPUT, "vector is NULL");
    FAILS(lshdb_search_batch(index, query, vector, 1, SIZE_MAX, &found), BAD_INPUT, "vectors");
    FAILS(lshdb_search_text(index, query, "words", &found), BAD_INPUT, "");
    FAILS(lshdb_search_id(index, query, "100", &found), MISSING_ID, "100");
    FAILS(lshdb_get(index, "x", vector, 2), MISSING_ID, "x");
    FAILS(lshdb_get(index, "1", vector, 1), BAD_INPUT, "2 dimensions");
    FAILS(lshdb_query_where(query, "square >", NULL), BAD_INPUT, "not valid");
    FAILS(lshdb_query_where(query, "square > ?", "5"), BAD_INPUT, "params");
    FAILS(lshdb_query_after(query, "no cursor"), BAD_INPUT, "cursor");
    lshdb_query_recall(query, 2);
    FAILS(lshdb_search(index, query, vector, 2, &found), BAD_INPUT, "recall");
    lshdb_query_free(query);

    lshdb_close(NULL);
    lshdb_query_recall(NULL, 1);
    lshdb_text_free(NULL);
    CHECK(lshdb_rows(NULL) == 0);
}

// Searches until it meets next.lsh, whose one row is number 500.
static void *until_refreshed(void *index) {
    lshdb_query *query = lshdb_query_new(1);
    for (uint64_t id = 0; id != 500;) {
        lshdb_found *found;
        OK(lshdb_search((const lshdb_index *)index, query, ORIGIN, 2, &found));
        id = lshdb_found_ids(found)[0];
        CHECK(id == 0 || id == 500);
        lshdb_found_free(found);
    }
    lshdb_query_free(query);
    return NULL;
}

static void refreshing(lshdb_index *index) {
    pthread_t threads[2];
    bool moved = true;
    for (int i = 0; i < 2; i++) CHECK(pthread_create(&threads[i], NULL, until_refreshed, index) == 0);
    OK(lshdb_refresh(index, &moved));
    CHECK(!moved && rename("damaged.lsh", "line.lsh") == 0);
    FAILS(lshdb_refresh(index, NULL), CORRUPT, "damage");
    CHECK(lshdb_rows(index) == 100 && rename("next.lsh", "line.lsh") == 0);
    OK(lshdb_refresh(index, &moved));
    CHECK(moved && lshdb_rows(index) == 1);
    for (int i = 0; i < 2; i++) CHECK(pthread_join(threads[i], NULL) == 0);
}

static void truncating(const lshdb_index *index) {
    float vector[2];
    CHECK(fclose(fopen("line.lsh", "w")) == 0);
    FAILS(lshdb_get(index, "500", vector, 2), CHANGED, "overwritten");
}

// The test sees how much of the file the server sent.
static void fetching(const char *url) {
    lshdb_index *index;
    lshdb_options *options = lshdb_options_new();
    float vector[64];
    lshdb_options_lazy(options, true, 1 << 30);
    OK(lshdb_open(url, options, &index));
    OK(lshdb_get(index, "4000", vector, 64));
    CHECK(vector[1] == 4000 * 64 + 1);
    lshdb_options_free(options);
    lshdb_close(index);
}

int main(int count, char **arguments) {
    lshdb_index *index;
    lshdb_options *options = lshdb_options_new();
    lshdb_options_warm(options, true);
    OK(lshdb_options_io(options, "mmap"));
    OK(lshdb_options_expect(options, "model", "one"));
    OK(lshdb_open("line.lsh", options, &index));
    lshdb_options_free(options);
    searching(index);
    getting(index);
    other_rows();
    CHECK(count == 2);
    fetching(arguments[1]);
    errors(index);
    refreshing(index);
    truncating(index);
    lshdb_close(index);
    puts(lshdb_version());
    return 0;
}
