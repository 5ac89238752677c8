module github.com/nomadvip/nomad-vip

go 1.26
