// URI templates (RFC 6570), for values that are text.

const EXPRESSION = /\{([+#./;?&]?)([^}]*)\}/g;
const OPERATORS = {
  "": { first: "", between: ",", required: true },
  "+": { first: "", between: ",", required: true, keepsReserved: true },
  "#": { first: "#", between: ",", keepsReserved: true },
  ".": { first: ".", between: "." },
  "/": { first: "/", between: "/" },
  ";": { first: ";", between: ";", named: true },
  "?": { first: "?", between: "&", named: true },
  "&": { first: "&", between: "&", named: true },
};

export function variablesOf(template) {
  return [...template.matchAll(EXPRESSION)].flatMap(([, operator, list]) =>
    variables(list).map(({ name }) => ({ name, required: OPERATORS[operator].required })),
  );
}

export function expand(template, values) {
  return template.replace(EXPRESSION, (_, operator, list) => {
    const { first, between, named, keepsReserved } = OPERATORS[operator];
    const encode = keepsReserved ? encodeURI : encodeURIComponent;
    const parts = variables(list).flatMap(({ name, exploded, longest }) => {
      if (values[name] === undefined) return [];
      const value = [...values[name]].slice(0, longest).join("");
      // An exploded variable is a list, typed as it is written: a/b/c for {/path*}.
      return (exploded ? value.split(between) : [value]).map((item) => (named ? `${name}=` : "") + encode(item));
    });
    return parts.length ? first + parts.join(between) : "";
  });
}

function variables(list) {
  return list.split(",").map((variable) => {
    const [name, longest] = variable.replace(/\*$/, "").split(":");
    return { name, longest, exploded: variable.endsWith("*") };
  });
}
