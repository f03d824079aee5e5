// Package middleware is Ration for the server's side, under any router that
// takes an [http.Handler].
//
// [Limit] gives each caller a fair share and says in every reply what is left
// of it. [Cache] runs a handler once for identical reads. [Webhook] turns an
// API's signed notices of change into invalidations.
//
// Mount them in this order: authentication, Limit, Cache, the handler. Then a
// cached reply reaches only callers who may have it, counts against their
// limit, and carries current quota headers.
package middleware
