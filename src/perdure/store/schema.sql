-- Each dialect fills in the words that begin with a dollar sign.
--
-- `state` is the whole record, as MessagePack. The other columns repeat what queries need of it.
-- It comes last, so that reading them never reads a large value.

CREATE TABLE counters (
    name $text PRIMARY KEY,
    next BIGINT NOT NULL
) $narrow;

CREATE TABLE namespaces (
    name $text PRIMARY KEY,
    state $bytes NOT NULL
);

CREATE TABLE queues (
    namespace $text NOT NULL,
    name $text NOT NULL,
    type $integer NOT NULL,
    state $bytes NOT NULL,
    PRIMARY KEY (namespace, name, type)
);

CREATE TABLE leases (
    key $integer PRIMARY KEY,
    state $bytes NOT NULL
);

CREATE TABLE activities (
    key $integer PRIMARY KEY,
    namespace $text NOT NULL,
    id $text NOT NULL,
    generation $integer NOT NULL, -- in a workflow, the id of the event that scheduled it
    workflow BIGINT NOT NULL, -- 0 for a standalone activity
    run_id $text NOT NULL,
    type $text NOT NULL,
    created_at BIGINT NOT NULL,
    closed_at BIGINT NOT NULL, -- 2^62 while open, so that one index orders every list
    status $integer NOT NULL,
    queue $text NOT NULL,
    begins_at BIGINT NOT NULL,
    transitions $integer NOT NULL,
    attributes $json,
    trouble $text, -- the kind of error, while it is open and failing
    state $bytes NOT NULL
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
    key $integer PRIMARY KEY,
    namespace $text NOT NULL,
    id $text NOT NULL,
    generation $integer NOT NULL,
    run_id $text NOT NULL,
    type $text NOT NULL,
    created_at BIGINT NOT NULL,
    root_id $text,
    root_run_id $text,
    closed_at BIGINT NOT NULL,
    status $integer NOT NULL,
    parent_id $text,
    parent_run_id $text,
    history_length $integer NOT NULL,
    history_bytes BIGINT NOT NULL,
    queue $text NOT NULL,
    begins_at BIGINT NOT NULL,
    transitions $integer NOT NULL,
    attributes $json,
    trouble $text, -- the kind of error, while it is open and failing
    state $bytes NOT NULL
);
CREATE UNIQUE INDEX workflows_by_id ON workflows (namespace, id, generation);
CREATE INDEX workflows_by_close ON workflows (namespace, closed_at, created_at, key, status, type, queue);
CREATE INDEX workflows_in_trouble ON workflows (namespace, type, trouble, key)
    WHERE trouble IS NOT NULL;

CREATE TABLE history (
    workflow BIGINT NOT NULL,
    last_id $integer NOT NULL,
    state $bytes NOT NULL,
    PRIMARY KEY (workflow, last_id)
);

CREATE TABLE queries (
    key $integer PRIMARY KEY,
    state $bytes NOT NULL
);

CREATE TABLE briefs (
    key $integer PRIMARY KEY,
    state $bytes NOT NULL
);

CREATE TABLE attempts (
    activity BIGINT NOT NULL,
    number $integer NOT NULL,
    state $bytes NOT NULL,
    PRIMARY KEY (activity, number)
);

CREATE TABLE documents (
    label $text NOT NULL,
    namespace $text NOT NULL,
    name $text NOT NULL,
    state $bytes NOT NULL,
    PRIMARY KEY (label, namespace, name)
);

CREATE TABLE parts (
    label $text NOT NULL,
    workflow BIGINT NOT NULL,
    name $text NOT NULL,
    state $bytes NOT NULL,
    PRIMARY KEY (workflow, label, name)
);

-- Applications insert starts here, within their own transactions.
CREATE TABLE inbox (
    request_id $text PRIMARY KEY,
    namespace $text NOT NULL,
    id $text NOT NULL, -- this and the type are only for people to read
    type $text NOT NULL,
    method $text NOT NULL,
    reason $text, -- why it could not start
    refused_at BIGINT NOT NULL DEFAULT 0,
    request $bytes NOT NULL
) $narrow;
CREATE INDEX inbox_waiting ON inbox (request_id) WHERE reason IS NULL;

-- The last three tables are indexes over records of any kind.

CREATE TABLE timers (
    due_at BIGINT NOT NULL,
    key BIGINT NOT NULL,
    name $bytes NOT NULL, -- the record's key, where that is not a number
    kind $integer NOT NULL,
    PRIMARY KEY (due_at, key, name)
) $narrow;

CREATE TABLE ready (
    namespace $text NOT NULL,
    queue $text NOT NULL,
    type $integer NOT NULL,
    priority $integer NOT NULL,
    due_at BIGINT NOT NULL, -- or a rank, where fairness keys share the queue
    key BIGINT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (namespace, queue, type, priority, due_at, key)
) $narrow;

CREATE TABLE leased (
    lease BIGINT NOT NULL,
    key BIGINT NOT NULL,
    kind $integer NOT NULL,
    PRIMARY KEY (lease, key)
) $narrow;
