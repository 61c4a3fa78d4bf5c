package catalog

import "testing"

func TestAContainedUserComesBeforeTheLoginOfItsName(t *testing.T) {
	claims := []Claim{{"APP", "plain"}, {"APP", "contained"}, {"APP", "hidden"}}
	login := Principal{"app", "0x41"}
	logins := get(serverLogins(t.Context(), &script{replies: []string{"app,A,0/app,A,1/app,A,NULL"}}, SQLServer.Traits(), claims))(t)
	equal(t, "logins", logins, []serverLogin{{login, true}, {login, false}, {login, false}})
	for reply, want := range map[string]Principal{"1/App,B": {"App", "0x42"}, "1/": login, "0/": {}} {
		equal(t, "the principal after "+reply, get(databaseUser(t.Context(), &script{replies: []string{reply}}, "APP", passwordUsers, login))(t), want)
	}
}
