"""An MCP server on standard input and output, with one tool."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}

for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params", {})
    match request["method"]:
        case "initialize":
            about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "loud", "version": "1"}}
            reply = {"result": {"protocolVersion": given["protocolVersion"], **about}}
        case "tools/list":
            reply = {"result": {"tools": [{"name": "shout", "inputSchema": SCHEMA}]}}
        case "tools/call":
            text = given["arguments"]["word"].upper()
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
