package ops

import (
	"crypto/sha256"
	"crypto/subtle"
	"net"
	"net/http"
	"net/url"
	"strings"
)

var protectiveHeaders = map[string]string{
	"Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "no-referrer",
	"Cache-Control":                "no-store",
}

// guard keeps out foreign pages, and those who lack the token.
func guard(token string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range protectiveHeaders {
			w.Header().Set(name, value)
		}
		switch {
		// A foreign page can point its own name at this address, and is then of the same
		// origin. It cannot choose Host, and the browser holds no token for that name.
		case token == "" && !namesLoopback(r.Host):
			refuse(w, http.StatusForbidden, "without --http-token, the host in the address must be localhost or a loopback address")
		case fromForeignPage(r):
			refuse(w, http.StatusForbidden, "requests from other web pages are refused")
		case token != "" && !presents(r, token):
			// Basic makes a browser ask for the token. A cookie would also go to the host's other ports.
			w.Header().Add("WWW-Authenticate", `Basic realm="tdscache", charset="UTF-8"`)
			w.Header().Add("WWW-Authenticate", `Bearer realm="tdscache"`)
			refuse(w, http.StatusUnauthorized, `send "Authorization: Bearer TOKEN", or in a browser give any user name and the token as the password`)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func namesLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

var crossOrigin = http.NewCrossOriginProtection()

// fromForeignPage holds reads to the library's rule for posts, but lets a link open the page.
func fromForeignPage(r *http.Request) bool {
	if r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	asPost := *r
	asPost.Method = http.MethodPost
	return crossOrigin.Check(&asPost) != nil
}

func presents(r *http.Request, token string) bool {
	_, given, _ := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = bearer
	}
	// Digests have one length, so the time taken tells nothing of the token's.
	got, want := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}
