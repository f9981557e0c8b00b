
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
