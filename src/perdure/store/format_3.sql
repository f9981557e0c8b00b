
-- An activity that has failed for good keeps its kind of error, until its id runs again.
DROP INDEX activities_in_trouble;
CREATE INDEX activities_in_trouble ON activities
    (namespace, closed_at, type, trouble, key, workflow, status)
    WHERE trouble IS NOT NULL;

-- Which workers may take a task (`core/routes.py`). It is empty if any may.
ALTER TABLE ready ADD COLUMN route $text NOT NULL DEFAULT '';
UPDATE ready SET route = coalesce(
    (SELECT '|' || substr(type, 1, 100) FROM activities WHERE key = ready.key),
    (SELECT '|' || substr(type, 1, 100) FROM workflows WHERE key = ready.key), '')
    WHERE type IN (1, 2);
-- The engine that has first call on it for a moment (`engine/affinity.py`), or 0.
ALTER TABLE ready ADD COLUMN keeper BIGINT NOT NULL DEFAULT 0;
CREATE INDEX ready_by_route ON ready (namespace, queue, type, route, priority, due_at, key)
    WHERE route <> '';

-- The build that an open run is on. It is empty for one that began before there were builds.
ALTER TABLE workflows ADD COLUMN build $text;
UPDATE workflows SET build = '' WHERE status = 1;
CREATE INDEX workflows_by_build ON workflows (namespace, build, key) WHERE build IS NOT NULL;

-- Consecutive chunks of a stream. The run is an activity's or a workflow's.
CREATE TABLE streams (
    run BIGINT NOT NULL,
    name $text NOT NULL,
    first_offset BIGINT NOT NULL,
    state $bytes NOT NULL,
    PRIMARY KEY (run, name, first_offset)
);

-- Nexus operations. The columns mean what an activity's do, and `queue` has the endpoint.
CREATE TABLE operations (
    key $integer PRIMARY KEY,
    namespace $text NOT NULL,
    id $text NOT NULL,
    generation $integer NOT NULL,
    workflow BIGINT NOT NULL,
    run_id $text NOT NULL,
    type $text NOT NULL,
    created_at BIGINT NOT NULL,
    closed_at BIGINT NOT NULL, -- or when its workflow closed
    status $integer NOT NULL,
    queue $text NOT NULL,
    service $text NOT NULL,
    request_id $text NOT NULL,
    begins_at BIGINT NOT NULL,
    transitions $integer NOT NULL,
    attributes $json,
    state $bytes NOT NULL
);
CREATE UNIQUE INDEX operations_by_id ON operations (namespace, id, generation) WHERE workflow = 0;
CREATE INDEX operations_by_close ON operations (namespace, closed_at, created_at, key)
    WHERE workflow = 0;
CREATE INDEX operations_by_workflow ON operations (workflow, closed_at, generation)
    WHERE workflow > 0;

-- Nexus requests and callbacks.
CREATE TABLE deliveries (
    key $integer PRIMARY KEY,
    first_run BIGINT NOT NULL, -- of a callback's execution; otherwise 0
    run BIGINT NOT NULL, -- with which a callback is removed, once it is over; until then 0
    state $bytes NOT NULL
);
CREATE INDEX deliveries_by_first_run ON deliveries (first_run, key) WHERE first_run > 0;
CREATE INDEX deliveries_by_run ON deliveries (run) WHERE run > 0;
