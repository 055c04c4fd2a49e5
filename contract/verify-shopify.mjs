// Reads requests as JSON on stdin, and prints what Shopify's own library makes of each.
import "@shopify/shopify-api/adapters/web-api";
import { LogSeverity, shopifyApi } from "@shopify/shopify-api";
import { json } from "node:stream/consumers";

const { secret, requests } = await json(process.stdin);
const shopify = shopifyApi({
  apiKey: "key",
  apiSecretKey: secret,
  apiVersion: "2026-10",
  hostName: "localhost",
  isEmbeddedApp: false,
  logger: { level: LogSeverity.Error },
});

const verdicts = [];
for (const { headers, body } of requests) {
  const rawRequest = new Request("http://localhost/hooks", { method: "POST", headers, body });
  verdicts.push(await shopify.webhooks.validate({ rawBody: body, rawRequest }));
}
console.log(JSON.stringify(verdicts));
