// fetch NAME...: prints the front page of each site.
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
)

func fetch(name string) string {
	connection, err := net.Dial("tcp", name+":80")
	var lookup *net.DNSError
	if errors.As(err, &lookup) {
		return lookup.Err + "\n"
	} else if err != nil {
		return err.Error() + "\n"
	}
	defer connection.Close()
	fmt.Fprintf(connection, "GET / HTTP/1.0\r\nHost: %s\r\n\r\n", name)
	response, _ := io.ReadAll(connection)
	_, body, _ := strings.Cut(string(response), "\r\n\r\n")
	return body
}

func main() {
	for _, name := range os.Args[1:] {
		fmt.Print(fetch(name))
	}
}
