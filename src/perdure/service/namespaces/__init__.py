"""Methods for what executions live in: namespaces, API keys and the server itself."""
