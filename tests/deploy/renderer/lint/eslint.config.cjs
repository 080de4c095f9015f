// The rules of `scripts/lint javascript`.
const { configs } = require("@eslint/js");
const globals = require("globals");

module.exports = [
  configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: ["**/page/*"], languageOptions: { globals: globals.node } },
  {
    files: ["**/page/*.js", "**/page/*.jsx"],
    languageOptions: { globals: globals.browser, parserOptions: { ecmaFeatures: { jsx: true } } },
  },
];
