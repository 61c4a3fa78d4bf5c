package tsql

import (
	"slices"
	"testing"
)

func TestNormalForm(t *testing.T) {
	cases(t, `
;select  /* c */ sum(a),'A  b' from T;; -- d => SELECT SUM ( a ) , 'A  b' FROM T
select cast(a as int), dateadd(day, 1, day), dbo.sum(1), cast(a as Kind) => SELECT CAST ( a AS INT ) , DATEADD ( DAY , 1 , day ) , dbo . sum ( 1 ) , CAST ( a AS Kind )
select rows, offset from t cross apply f(1) apply order by 1 offset 1 rows => SELECT rows , offset FROM t CROSS APPLY f ( 1 ) apply ORDER BY 1 OFFSET 1 ROWS
select 1 from t with (nolock, index(ix)), f(nolock) option (maxdop 1, table hint(t)) => SELECT 1 FROM t WITH ( NOLOCK , INDEX ( ix ) ) , f ( nolock ) OPTION ( MAXDOP 1 , TABLE HINT ( t ) )
select trim(leading), n'a', N 'a', 0xaB, @v, [select], ſelect => SELECT TRIM ( leading ) , n'a' , N 'a' , 0xaB , @v , [select] , ſelect
select 1; select 2 => SELECT 1 ; SELECT 2`, func(text string) string { return mustParse(t, text).NormalForm() })
}

func TestNormalFormTellsAStringFromAName(t *testing.T) {
	const text = `SELECT "a" FROM t`
	asString, err := Parse(text, Options{QuotedIdentifierOff: true})
	if err != nil || asString.NormalForm() == mustParse(t, text).NormalForm() {
		t.Errorf("the two readings share a key, or %v", err)
	}
}

func TestShape(t *testing.T) {
	cases(t, `
select sum(a) /* c */ from [t] where b = N'x' and c > 1.5; => SELECT SUM ( A ) FROM [t] WHERE B = ? AND C > ?
goto x 'unclosed => GOTO X ?`, Shape)
}

func TestComments(t *testing.T) {
	got := Comments("SELECT '/* no */' /* tdscache:off */ -- tag\r\n/* a /* b */")
	if want := []string{"tdscache:off", "tag", "a /* b"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRedactSecrets(t *testing.T) {
	cases(t, `
SELECT 'Secretary', 1 -- c => SELECT 'Secretary', 1 -- c
CREATE LOGIN a WITH password = N'x', CHECK_POLICY = OFF -- was y => CREATE LOGIN a WITH password = '***', CHECK_POLICY = OFF /* */
ALTER LOGIN a WITH PASSWORD = 0x01 HASHED => ALTER LOGIN a WITH PASSWORD = '***' HASHED
ALTER LOGIN a WITH PASSWORD = "x" OLD_PASSWORD = y => ALTER LOGIN a WITH PASSWORD = '***' OLD_PASSWORD = '***'
ALTER LOGIN a WITH PASSWORD = 'it's mine' => ALTER LOGIN a WITH PASSWORD = '***'
ALTER LOGIN a WITH PASSWORD = 'a'b'c' => ALTER LOGIN a WITH PASSWORD = '***''***''***'
DECLARE @p sysname = 'x' EXEC sp_setapprole 'r', @p => DECLARE @p sysname = '***' EXEC sp_setapprole '***', @p
EXEC [sp_addlogin] bob, [x], 1234; SELECT 1 => EXEC [sp_addlogin] '***', '***', '***'; SELECT 1
EXEC ('CREATE CREDENTIAL c WITH SECRET = ''' + 'x' + '''') => EXEC ('***' + '***' + '***')
SELECT * FROM OPENROWSET('p', 's';'u';'x', t) => SELECT * FROM OPENROWSET('***', '***';'***';'***', t)
create  login a WITH PASWORD = 'x' => create  login a WITH PASWORD = '***'
alter  user a WITH PASWORD = 'x' => alter  user a WITH PASWORD = '***'
SELECT EncryptByPassPhrase('x', a) => SELECT EncryptByPassPhrase('***', a)`, RedactSecrets)
}

func TestRedactLiterals(t *testing.T) {
	cases(t, `
SELECT a1, 12, $3, N'x', "y" /* z */ FROM t => SELECT a1, ?, ?, ?, ? /* */ FROM t
SELECT 'it's mine' => SELECT ?
SELECT ?, [a?], 2 FROM t WHERE b = ? => SELECT ?, [a?], ? FROM t WHERE b = ?
sp_password old, new => sp_password ?, ?`, RedactLiterals)
}
