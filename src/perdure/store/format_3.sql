
-- An activity that has failed for good keeps its kind of error, until its id runs again.
DROP INDEX activities_in_trouble;
CREATE INDEX activities_in_trouble ON activities
    (namespace, closed_at, type, trouble, key, workflow, status)
    WHERE trouble IS NOT NULL;
