import js from "@eslint/js";

// The files run as one script, so only the type checker can tell which globals exist.
export default [js.configs.recommended, {
  files: ["*.js"],
  languageOptions: { sourceType: "script" },
  rules: { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }], "max-len": ["error", 120] },
}];
