// The API's reference at /docs. It shares nothing with the console but the way it is served.

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#swagger-ui",
  deepLinking: true,
  showExtensions: true,
  showCommonExtensions: true,
  // The badge would send this server's address to swagger.io.
  validatorUrl: null,
});
