// Prints Shopify's schema as SDL without its prose, so that none of it ends up in generated code.
// The argument is SDL or an introspection result, and may be gzipped.
import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";
import { buildClientSchema, parse, print, printSchema, visit } from "graphql";

const path = process.argv[2];
const source = (path.endsWith(".gz") ? gunzipSync(readFileSync(path)) : readFileSync(path)).toString();
const introspection = path.includes(".json") && JSON.parse(source);
const sdl = introspection ? printSchema(buildClientSchema(introspection.data ?? introspection)) : source;

console.log(print(visit(parse(sdl), {
  Directive: (node) => (node.name.value === "deprecated" ? null : undefined),
  StringValue: (_, key) => (key === "description" ? null : undefined),
})));
