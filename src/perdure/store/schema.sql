-- `state` is the whole record, as MessagePack. The other columns repeat what queries need of it.
-- It comes last, so that reading them never reads a large value.

CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    next BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE namespaces (
    name TEXT PRIMARY KEY,
    state BLOB NOT NULL
);

CREATE TABLE queues (
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    type INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (namespace, name, type)
);

CREATE TABLE leases (
    key INTEGER PRIMARY KEY,
    state BLOB NOT NULL
);

CREATE TABLE activities (
    key INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    generation INTEGER NOT NULL, -- in a workflow, the id of the event that scheduled it
    workflow BIGINT NOT NULL, -- 0 for a standalone activity
    run_id TEXT NOT NULL,
    type TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    closed_at BIGINT NOT NULL, -- 2^62 while open, so that one index orders every list
    status INTEGER NOT NULL,
    queue TEXT NOT NULL,
    begins_at BIGINT NOT NULL,
    transitions INTEGER NOT NULL,
    attributes TEXT,
    trouble TEXT, -- the kind of error, while it is open and failing
    state BLOB NOT NULL
);
-- The highest generation is an id's current run. Two starts cannot both insert the next one.
CREATE UNIQUE INDEX activities_by_id ON activities (namespace, id, generation)
    WHERE workflow = 0;
CREATE INDEX activities_by_close ON activities
    (namespace, closed_at, created_at, key, status, workflow, type, queue)
    WHERE workflow = 0;
CREATE INDEX activities_by_workflow ON activities (workflow, closed_at, generation)
    WHERE workflow > 0;
CREATE INDEX activities_in_trouble ON activities (namespace, type, trouble, key)
    WHERE trouble IS NOT NULL;

CREATE TABLE workflows (
    key INTEGER PRIMARY KEY,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL,
    generation INTEGER NOT NULL,
    run_id TEXT NOT NULL,
    type TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    root_id TEXT,
    root_run_id TEXT,
    closed_at BIGINT NOT NULL,
    status INTEGER NOT NULL,
    parent_id TEXT,
    parent_run_id TEXT,
    history_length INTEGER NOT NULL,
    history_bytes BIGINT NOT NULL,
    queue TEXT NOT NULL,
    begins_at BIGINT NOT NULL,
    transitions INTEGER NOT NULL,
    attributes TEXT,
    trouble TEXT, -- the kind of error, while it is open and failing
    state BLOB NOT NULL
);
CREATE UNIQUE INDEX workflows_by_id ON workflows (namespace, id, generation);
CREATE INDEX workflows_by_close ON workflows (namespace, closed_at, created_at, key, status, type, queue);
CREATE INDEX workflows_in_trouble ON workflows (namespace, type, trouble, key)
    WHERE trouble IS NOT NULL;

CREATE TABLE history (
    workflow BIGINT NOT NULL,
    last_id INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (workflow, last_id)
);

CREATE TABLE queries (
    key INTEGER PRIMARY KEY,
    state BLOB NOT NULL
);

CREATE TABLE briefs (
    key INTEGER PRIMARY KEY,
    state BLOB NOT NULL
);

CREATE TABLE attempts (
    activity BIGINT NOT NULL,
    number INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (activity, number)
);

CREATE TABLE documents (
    label TEXT NOT NULL,
    namespace TEXT NOT NULL,
    name TEXT NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (label, namespace, name)
);

CREATE TABLE parts (
    label TEXT NOT NULL,
    workflow BIGINT NOT NULL,
    name TEXT NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (workflow, label, name)
);

-- Applications insert starts here, within their own transactions.
CREATE TABLE inbox (
    request_id TEXT PRIMARY KEY,
    namespace TEXT NOT NULL,
    id TEXT NOT NULL, -- this and the type are only for people to read
    type TEXT NOT NULL,
    method TEXT NOT NULL,
    reason TEXT, -- why it could not start
    refused_at BIGINT NOT NULL DEFAULT 0,
    request BLOB NOT NULL
) WITHOUT ROWID;
CREATE INDEX inbox_waiting ON inbox (request_id) WHERE reason IS NULL;

-- The last three tables are indexes over records of any kind.

CREATE TABLE timers (
    due_at BIGINT NOT NULL,
    key BIGINT NOT NULL,
    name BLOB NOT NULL, -- the record's key, where that is not a number
    kind INTEGER NOT NULL,
    PRIMARY KEY (due_at, key, name)
) WITHOUT ROWID;

CREATE TABLE ready (
    namespace TEXT NOT NULL,
    queue TEXT NOT NULL,
    type INTEGER NOT NULL,
    priority INTEGER NOT NULL,
    due_at BIGINT NOT NULL, -- or a rank, where fairness keys share the queue
    key BIGINT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (namespace, queue, type, priority, due_at, key)
) WITHOUT ROWID;

CREATE TABLE leased (
    lease BIGINT NOT NULL,
    key BIGINT NOT NULL,
    kind INTEGER NOT NULL,
    PRIMARY KEY (lease, key)
) WITHOUT ROWID;
