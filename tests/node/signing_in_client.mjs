// The TypeScript SDK's client, of major version 1 or 2, which knows only a URL. Each line on stdin names a tool to call.
// It answers with a line of JSON: the result, or a link to sign in at. To finish that, send the URL that it led to.
import { createInterface } from "node:readline";

const [major, url] = process.argv.slice(2);
const modules = { 1: ["sdk/client/index.js", "sdk/client/streamableHttp.js", "sdk/client/auth.js"], 2: ["client"] };
const { Client, StreamableHTTPClientTransport, UnauthorizedError } = Object.assign(
  {},
  ...(await Promise.all(modules[major].map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    client_name: `TypeScript ${major}`,
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  redirectToAuthorization: (link) => void (saved.link = link),
  invalidateCredentials: () => void delete saved.tokens,
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
}
const transport = () => new StreamableHTTPClientTransport(new URL(url), { authProvider });

async function call(name) {
  const client = new Client({ name: "test", version: "1" });
  try {
    await client.connect(transport());
    return { result: await client.callTool({ name, arguments: { name: "Bo" } }), refresh_token: saved.tokens.refresh_token };
  } catch (error) {
    if (error instanceof UnauthorizedError) return { link: saved.link };
    throw error;
  } finally {
    await client.close();
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  if (line.startsWith(redirectUrl)) {
    const query = new URL(line).searchParams;
    await transport().finishAuth(major === "1" ? query.get("code") : query);
  } else {
    console.log(JSON.stringify(await call(line)));
    // As if it had expired, so that the next call refreshes.
    if (saved.tokens) saved.tokens.access_token = "expired";
  }
}
