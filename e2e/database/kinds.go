package database

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lib/pq"

	"github.com/nomadvip/nomad-vip/e2e/lab"
)

// client is one connection to a copy.
type client interface {
	// write returns nil only if the number has been acknowledged. errRefused leaves the connection usable.
	write(n int) error
	readAll() ([]int, error)
	Close() error
}

var errRefused = errors.New("the write was refused")

const (
	dialLimit = 300 * time.Millisecond
	// answerLimit is longer than any pause in a handover, so that a write which waits through one is judged too.
	answerLimit = 3 * time.Second
)

var shellTools = []string{"/usr/bin/sed", "/usr/bin/tr", "/usr/bin/timeout", "/usr/bin/sleep", "/usr/bin/rm", "/usr/bin/mv"}

// The examples.
var (
	Redis = Kind{Name: "redis", Port: 6379, Program: `^redis-server `, connect: connectRedis, chroot: func() string {
		// Debian's redis-server is a link to this file, in a package that would start a server.
		const server = "/usr/bin/redis-check-rdb"
		return strings.Replace(lab.ChrootEntries(append(shellTools, "/usr/bin/redis-cli", server)...), `= "`+server, `= "/usr/bin/redis-server`, 1)
	}}
	Postgres = Kind{Name: "postgres", Port: 5432, Program: `^(\S*/)?postgres[: ]`, connect: connectPostgres, chroot: func() string {
		programs, _ := filepath.Glob("/usr/lib/postgresql/*/bin/*")
		for _, module := range []string{"dict_snowball", "libpqwalreceiver", "plpgsql"} {
			found, _ := filepath.Glob("/usr/lib/postgresql/*/lib/" + module + ".so")
			programs = append(programs, found...)
		}
		return lab.ChrootEntries(slices.Concat(programs, shellTools, []string{"/usr/share/postgresql", "/usr/bin/locale", "/usr/bin/flock"})...)
	}}
)

// conn gives each read and write its own deadline.
type conn struct{ net.Conn }

func (c conn) Read(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(answerLimit)) // a failure shows in the read
	return c.Conn.Read(p)
}

func (c conn) Write(p []byte) (int, error) {
	_ = c.SetDeadline(time.Now().Add(answerLimit))
	return c.Conn.Write(p)
}

// dialer connects from the switch.
type dialer struct{ *lab.Lab }

func (d dialer) Dial(network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), dialLimit)
	defer cancel()
	c, err := d.Switch.Dial(ctx, network, address)
	return conn{c}, err
}

func (d dialer) DialTimeout(network, address string, _ time.Duration) (net.Conn, error) {
	return d.Dial(network, address)
}

type redisClient struct {
	net.Conn
	lines *bufio.Scanner
}

func connectRedis(l *lab.Lab, ip string) (client, error) {
	c, err := dialer{l}.Dial("tcp", ip+":6379")
	if err != nil {
		return nil, err
	}
	r := redisClient{c, bufio.NewScanner(c)}
	if _, err := r.ask(fmt.Sprintf("AUTH %q", password)); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return r, nil
}

// ask returns the first line of the answer, without its type.
func (r redisClient) ask(command string) (string, error) {
	if _, err := fmt.Fprintf(r, "%s\r\n", command); err != nil || !r.lines.Scan() {
		return "", errors.Join(err, r.lines.Err(), net.ErrClosed)
	}
	if line := r.lines.Text(); line[0] == '-' {
		return "", fmt.Errorf("%w: %s", errRefused, line)
	}
	return r.lines.Text()[1:], nil
}

func (r redisClient) write(n int) error {
	_, err := r.ask(fmt.Sprint("RPUSH writes ", n))
	return err
}

func (r redisClient) readAll() (all []int, err error) {
	length, err := r.ask("LRANGE writes 0 -1")
	count, _ := strconv.Atoi(length)
	for len(all) < count && r.lines.Scan() {
		if n, err := strconv.Atoi(r.lines.Text()); err == nil { // else the line that gives its size
			all = append(all, n)
		}
	}
	return all, errors.Join(err, lab.Equal(len(all), count))
}

type postgresClient struct {
	*sql.DB
	// conn is one connection for good, where DB would make a new one unnoticed.
	conn *sql.Conn
}

func connectPostgres(l *lab.Lab, ip string) (client, error) {
	connector, err := pq.NewConnector("postgres://" + url.UserPassword("postgres", password).String() + "@" + ip + "/postgres?sslmode=disable")
	if err != nil {
		return nil, err
	}
	connector.Dialer(dialer{l})
	db := sql.OpenDB(connector)
	c, err := db.Conn(context.Background())
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return postgresClient{db, c}, nil
}

func (p postgresClient) Close() error { return errors.Join(p.conn.Close(), p.DB.Close()) }

func (p postgresClient) write(n int) error {
	_, err := p.conn.ExecContext(context.Background(), fmt.Sprintf("INSERT INTO writes VALUES (%d)", n))
	refusal, ok := errors.AsType[*pq.Error](err)
	if ok && refusal.Code.Name() == "undefined_table" {
		_, _ = p.conn.ExecContext(context.Background(), "CREATE TABLE writes (n int)") // another client may have been first
	}
	if ok && refusal.Severity == "ERROR" {
		return errors.Join(errRefused, err)
	}
	return err
}

func (p postgresClient) readAll() ([]int, error) {
	var stored pq.Int64Array
	err := p.conn.QueryRowContext(context.Background(), "SELECT array_agg(n) FROM writes").Scan(&stored)
	all := make([]int, len(stored))
	for i, n := range stored {
		all[i] = int(n)
	}
	return all, err
}
