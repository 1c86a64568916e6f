/* The schema, as the steps that build it. docs/store.md explains the tables. A released step is
 * never edited: a change is a new step at the end. */
#include "coordinator/store/db.h"

#include <stdio.h>
#include <unistd.h>

enum { APPLICATION_ID = 0x6b666c74 }; /* "kflt" */

static const char *const steps[] = {
    "CREATE TABLE environments (id INTEGER PRIMARY KEY, hash BLOB NOT NULL UNIQUE,"
    " pytorch_version TEXT, runtime_version TEXT, gpu_arch TEXT, device TEXT,"
    " description TEXT NOT NULL, packed BLOB NOT NULL);"

    "CREATE TABLE results (id INTEGER PRIMARY KEY, key BLOB NOT NULL, environment INTEGER NOT NULL,"
    " method INTEGER NOT NULL, kind TEXT NOT NULL, status TEXT NOT NULL, servable INTEGER NOT NULL,"
    " withdrawn TEXT, job INTEGER, measured_at INTEGER, target TEXT, host TEXT, stack TEXT,"
    " gpu_id TEXT, clock_mhz INTEGER, flags TEXT, bad_input INTEGER NOT NULL, headline REAL,"
    " summary TEXT NOT NULL, error TEXT, request BLOB, result BLOB, output BLOB);"
    /* It holds all that finding a result reads, so that the wide rows stay on disk. */
    "CREATE INDEX results_by_key ON results (key, environment, method, id, status, kind, servable)"
    " WHERE servable;"
    "CREATE INDEX results_by_summary ON results (summary) WHERE servable;"

    "CREATE TABLE batches (id INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, name TEXT,"
    " owner TEXT NOT NULL, submitted_at INTEGER NOT NULL, items INTEGER NOT NULL,"
    " received INTEGER NOT NULL, jobs INTEGER NOT NULL, done INTEGER NOT NULL,"
    " cached INTEGER NOT NULL, failed INTEGER NOT NULL, cancelled INTEGER NOT NULL,"
    " stopped INTEGER NOT NULL);"

    "CREATE TABLE jobs (id INTEGER PRIMARY KEY, batch INTEGER NOT NULL, position INTEGER NOT NULL,"
    " seq INTEGER, status TEXT, result INTEGER, from_cache INTEGER, error TEXT, flags TEXT,"
    " attempts INTEGER, token BLOB, host TEXT, slot TEXT, started INTEGER,"
    " kind TEXT NOT NULL, key BLOB, environment INTEGER, has_siblings INTEGER NOT NULL,"
    " selector TEXT, timeout_s REAL, fresh INTEGER NOT NULL, share INTEGER NOT NULL,"
    " cacheable INTEGER NOT NULL, label BLOB, request BLOB);"
    "CREATE INDEX jobs_by_batch ON jobs (batch, seq);"
    "CREATE INDEX jobs_with_siblings ON jobs (batch, position) WHERE has_siblings;"
    "CREATE TABLE workspaces (batch INTEGER NOT NULL, manifest BLOB NOT NULL,"
    " PRIMARY KEY (batch, manifest)) WITHOUT ROWID;"

    "CREATE TABLE hosts (name TEXT PRIMARY KEY, target TEXT NOT NULL, online INTEGER NOT NULL,"
    " version TEXT, state BLOB) WITHOUT ROWID;"
    "CREATE TABLE holds (host TEXT NOT NULL, slot TEXT NOT NULL, reason TEXT NOT NULL,"
    " quarantine INTEGER NOT NULL, PRIMARY KEY (host, slot)) WITHOUT ROWID;"
    "CREATE TABLE keys (name TEXT PRIMARY KEY, role TEXT NOT NULL, public_key TEXT NOT NULL,"
    " target TEXT, joined_by TEXT) WITHOUT ROWID;"
    "CREATE TABLE ballast (bytes BLOB);"

    "CREATE VIEW measurements AS SELECT r.id, kind, summary, headline, status, servable,"
    " pytorch_version, runtime_version, gpu_arch, device, target, host, gpu_id, flags,"
    " datetime(measured_at / 1000, 'unixepoch') AS measured, key, environment, method"
    " FROM results r JOIN environments e ON e.id = environment;"
    "CREATE VIEW cache AS SELECT * FROM measurements WHERE id IN"
    " (SELECT max(id) FROM results WHERE servable GROUP BY key, environment, method);"
    "CREATE VIEW records AS SELECT j.id AS job, uid AS batch, position, j.kind, j.status,"
    " from_cache, summary, headline, r.host, coalesce(j.error, r.error) AS error FROM jobs j"
    " JOIN batches b ON b.id = j.batch LEFT JOIN results r ON r.id = j.result WHERE seq;",
};

static int back_up(struct kf_store *store, int64_t version, struct kf_error *err)
{
    struct kf_arena arena = {0};
    const char *copy = kf_arena_printf(&arena, "%s.v%lld", store->path, (long long)version);
    unlink(copy); /* from a migration that was cut short */
    int rc = kf_store_copy(store, copy, err);
    kf_arena_done(&arena);
    return rc < 0 ? kf_wrap(err, rc, "cannot back up the store before upgrading it") : 0;
}

static int migrate(struct kf_store *store, int64_t version, struct kf_error *err)
{
    int rc = version ? back_up(store, version, err) : 0;
    if (rc < 0)
        return rc;
    char stamp[128];
    snprintf(stamp, sizeof stamp, "PRAGMA application_id = %d; PRAGMA user_version = %zu; COMMIT",
             APPLICATION_ID, KF_COUNT(steps));
    kf_db_script(store, "BEGIN IMMEDIATE");
    for (size_t step = (size_t)version; step < KF_COUNT(steps); step++)
        kf_db_script(store, steps[step]);
    kf_db_script(store, stamp);
    return kf_store_commit(store, err);
}

int kf_db_prepare_schema(struct kf_store *store, bool writer, struct kf_error *err)
{
    int64_t version = kf_db_number(store, "PRAGMA user_version", NULL);
    bool ours = version > 0 ? kf_db_number(store, "PRAGMA application_id", NULL) == APPLICATION_ID
                            : !kf_db_number(store, "SELECT count(*) FROM sqlite_master", NULL);
    int rc = writer ? kf_store_commit(store, err) : kf_store_check(store, err);
    if (rc < 0)
        return rc;
    if (!ours || version < 0)
        return kf_fail(err, -EUCLEAN, "%s is not a kfleet store; move it away", store->path);
    if (version > (int64_t)KF_COUNT(steps))
        return kf_fail(err, -EPROTONOSUPPORT,
                       "the store %s has schema %lld, but kfleet " KF_VERSION
                       " knows only up to %zu; upgrade kfleet",
                       store->path, (long long)version, KF_COUNT(steps));
    if (version == KF_COUNT(steps))
        return 0;
    if (writer)
        return migrate(store, version, err);
    if (!version)
        return kf_fail(err, -ENOENT, "the store %s is empty", store->path);
    return kf_fail(err, -EPROTONOSUPPORT,
                   "the store %s is from an earlier kfleet; `kfleet status` upgrades it",
                   store->path);
}
