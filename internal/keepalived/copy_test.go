package keepalived

import (
	"reflect"
	"testing"
)

func TestACopyReadsLikeTheFilesThatItWasMadeFrom(t *testing.T) {
	const (
		head   = "vrrp_instance a {\ninterface eth0\nvirtual_ipaddress {\n"
		tail   = "}\n}\nvrrp_instance b {\nvirtual_ipaddress {\n${X}/24\n}\n}\n"
		copied = "# /elsewhere/k.conf\n" + head + "@n1 include d/[12]\n# d/1\n$X=192.0.2.9\n\n# e/l\n192.0.2.1\n!\n!\n# d/2\nnonsense\n!\n" + tail + "!\n"
	)
	files := tree{"d/1": "$X=192.0.2.9\ninclude e/l\n", "d/e/l": "192.0.2.1 # one\n", "d/2": "nonsense\n"}
	want, _, err := read(files.inMemory(head+"@n1 include d/[12]\n"+tail), mainFile, "n1")
	must(t, err)
	got, err := ReadCopy(copied, mainFile, "n1")
	if must(t, err); !reflect.DeepEqual(got, want) || len(got.Instances) != 2 {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for n := range len(copied) {
		if _, err := ReadCopy(copied[:n], mainFile, "n1"); err == nil {
			t.Errorf("%q counts as a whole copy", copied[:n])
		}
	}
}
