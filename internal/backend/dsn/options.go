package dsn

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// knownOptions are those that go-mssqldb or this package reads.
var knownOptions = strings.Split(sha1Option+",database,encrypt,password,change password,user id,port,trustservercertificate,certificate,"+
	"servercertificate,tlsmin,packet size,log,connection timeout,hostnameincertificate,keepalive,serverspn,workstation id,app name,"+
	"applicationintent,failoverpartner,failoverport,failoverpartnerspn,disableretry,server,protocol,dial timeout,pipe,multisubnetfailover,"+
	"notraceid,guid conversion,timezone,epa enabled,columnencryption,authenticator,fedauth,additionallyallowedtenants,applicationclientid,"+
	"clientassertion,clientcertpath,disableinstancediscovery,resource id,sendcertificatechain,serviceconnectionid,systemtoken,"+
	"tokenfilepath,userassertion", ",")

// harmlessOptions come with a string that was copied from an application, and mean nothing to the monitor.
var harmlessOptions = strings.Split("pooling,max pool size,min pool size,multipleactiveresultsets,multiple active result sets,"+
	"persist security info,command timeout,connectretrycount,connectretryinterval,integrated security,trusted_connection", ",")

// Mistakes describes the options that have no effect. It names one only if it is close to a real
// one, because any other may be the tail of a password that holds a separator.
func (b Backend) Mistakes() (mistakes []string) {
	for _, key := range slices.Sorted(maps.Keys(b.Config.Parameters)) {
		if slices.Contains(knownOptions, key) || slices.Contains(harmlessOptions, key) || strings.HasPrefix(key, "krb5-") {
			continue
		}
		meant := slices.MinFunc(knownOptions, func(a, b string) int { return distance(key, a) - distance(key, b) })
		if distance(key, meant) <= min(2, len(meant)/3) {
			mistakes = append(mistakes, fmt.Sprintf("the option %q is unknown and has no effect; did you mean %q?", key, meant))
		} else {
			mistakes = append(mistakes, "an option is unknown and has no effect; it is not shown, since it may be part of the password")
		}
	}
	return slices.Compact(mistakes)
}

// distance is the fewest bytes to insert, delete or replace that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
