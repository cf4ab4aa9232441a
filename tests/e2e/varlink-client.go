// Talks to the daemon through varlink-go: varlink-client SOCKET FILE.
// Prints each interface with its methods, captures into FILE, and prints the number of samples.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx := context.Background()
	connection := must(varlink.NewConnection(ctx, "unix:"+os.Args[1]))

	var names []string
	must(0, connection.GetInfo(ctx, nil, nil, nil, nil, &names))
	for _, name := range names {
		parsed := must(idl.New(must(connection.GetInterfaceDescription(ctx, name))))
		fmt.Print(parsed.Name)
		for _, method := range parsed.Methods {
			fmt.Print(" ", method.Name)
		}
		fmt.Println()
	}

	file := must(os.Create(os.Args[2]))
	parameters := map[string]string{"duration": "100ms"}
	receive := must(connection.Send(ctx, "io.tacho.control.Capture", parameters, varlink.More))
	for {
		var reply struct {
			Data    []byte
			Samples int
		}
		flags := must(receive(ctx, &reply))
		must(file.Write(reply.Data))
		if flags&varlink.Continues == 0 {
			fmt.Println(reply.Samples)
			return
		}
	}
}
