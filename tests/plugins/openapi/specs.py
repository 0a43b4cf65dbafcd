"""Short ways to write parts of a spec, and to read a listing."""


def get(name, *parameters, **more):
    return {"get": {"operationId": name, "parameters": list(parameters), **more}}


def post(name, schema, media_type="application/json", *parameters, required=True, **media):
    body = {"required": required, "content": {media_type: {"schema": schema, **media}}}
    return {"post": {"operationId": name, "parameters": list(parameters), "requestBody": body}}


def parameter(name, place, **more):
    return {"name": name, "in": place, **more}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


async def tools(client):
    return {tool.name.removeprefix("api_"): tool for tool in (await client.list_tools()).tools}


async def refusal(client, name, arguments=None):
    result = await client.call_tool(name, arguments)
    assert result.is_error, (arguments, result)
    return result.content[0].text
