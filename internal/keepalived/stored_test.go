package keepalived

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"
)

var storedConf = threeFiles + twoScripts + group(fileList("h")) +
	subject("nopreempt", fileList("g"), block("track_script", "s"), vips("192.0.2.3 dev eth1")) + b2

// The plugin saves instances in /run, where the next release's process reads them.
func TestAnInstanceThatAnEarlierReleaseSavedIsRead(t *testing.T) {
	data, err := os.ReadFile("testdata/saved-instance.json")
	must(t, err)
	var got Instance
	must(t, json.Unmarshal(data, &got))
	want := first(t, storedConf)
	want.ConfiguredScripts, want.Placement = nil, Placement{} // that release stored neither
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
