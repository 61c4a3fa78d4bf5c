package tsql

import (
	"testing"
	"testing/synctest"
)

func TestOnlyLongTextsWaitForLongOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		started, finish := make(chan int, 5), make(chan struct{})
		for _, size := range []int{3 * longText, mediumText + 1, mediumText, mediumText, shortText} {
			go InTurn(size, func() {
				started <- size
				<-finish
			})
			synctest.Wait()
		}
		for _, want := range []int{3 * longText, mediumText, mediumText, shortText} {
			if got := <-started; got != want {
				t.Errorf("a text of %d bytes started, want one of %d", got, want)
			}
		}
		if len(started) > 0 {
			t.Error("two long texts were parsed at once")
		}
		close(finish)
		if got := <-started; got != mediumText+1 {
			t.Errorf("a text of %d bytes started last", got)
		}
	})
}
