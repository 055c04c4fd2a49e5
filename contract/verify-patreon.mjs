// Reads requests as JSON on stdin, and prints what the community library for API v2 makes of each.
import { json } from "node:stream/consumers";
import { parseWebhookRequest, verify } from "patreon-api.ts";

const { secret, requests } = await json(process.stdin);

const verdicts = [];
for (const { headers, body } of requests) {
  const request = new Request("http://localhost/hooks", { method: "POST", headers, body });
  const { verified, event, payload } = await parseWebhookRequest(request, secret);
  // Some receivers hash the body after they have parsed it and written it again.
  const rewritten = verify(secret, request.headers.get("X-Patreon-Signature"), JSON.stringify(JSON.parse(body)));
  verdicts.push([verified, rewritten, event, payload?.data.id]);
}
console.log(JSON.stringify(verdicts));
