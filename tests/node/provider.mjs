// A company's OpenID provider on loopback, with fictional people. Prints its issuer, and stops when stdin closes.
// PUT /people/LOGIN sets a person's claims, and null removes the person. Any password signs them in.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const [client_id, client_secret, httpsCallback] = process.argv.slice(2);
const people = new Map();
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
// Another site than the gateway's 127.0.0.1, so that a browser applies its rules for cookies.
const issuer = `http://localhost:${server.address().port}`;

const provider = new Provider(issuer, {
  clients: [
    {
      client_id,
      client_secret,
      // A native client's loopback port is free, and the gateway's is not known yet.
      application_type: httpsCallback ? "web" : "native",
      redirect_uris: [httpsCallback ?? "http://127.0.0.1/oidc/callback"],
      grant_types: ["authorization_code", "refresh_token"],
      id_token_signed_response_alg: "ES256",
    },
  ],
  jwks: { keys: [generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({ format: "jwk" })] },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  findAccount: (_, sub) => people.get(sub) && { accountId: sub, claims: () => ({ sub, ...people.get(sub) }) },
});
// Its pages import a font from the internet.
provider.use(async (context, next) => {
  await next();
  if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/, "");
});

let userinfoIsDown = false;
const serve = provider.callback();
server.on("request", async (request, response) => {
  if (request.url === "/userinfo-is-down") return response.end(String((userinfoIsDown = request.method === "PUT")));
  if (request.url === "/me" && userinfoIsDown) return response.writeHead(503).end();
  if (request.method !== "PUT") return serve(request, response);
  people.set(request.url.split("/").pop(), (await json(request)) ?? undefined);
  response.end();
});
console.log(issuer);
process.stdin.on("end", () => process.exit()).resume();
