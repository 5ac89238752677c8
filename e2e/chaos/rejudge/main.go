// Command rejudge judges a chaos run again from the record.json that its -logs flag has saved,
// which shows what a change to the judge makes of a long run without repeating it.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/nomadvip/nomad-vip/e2e/chaos/judge"
)

func main() {
	var record judge.Record
	if err := json.NewDecoder(os.Stdin).Decode(&record); err != nil {
		log.Fatal("reading a record from stdin: ", err)
	}
	var tally judge.Tally
	var code int
	for _, round := range record.Rounds {
		verdict := judge.Judge(record, round)
		for _, e := range verdict.Excuses {
			fmt.Println("excused, as", e)
		}
		for _, f := range append(verdict.Findings, tally.Add(round, verdict)...) {
			fmt.Println("the round", round.Period, f)
			code = 2
		}
	}
	fmt.Printf("judged in %d rounds: %v\n", len(record.Rounds), tally.Acts)
	os.Exit(code)
}
