// Package address is a placeholder for go-address, so that the tests build without that module.
//
// Lotus's worker types import go-state-types/abi, which names these few things. No message of the worker
// protocol holds an Address, so everything here panics: no test can depend on it unnoticed.
package address

import "io"

const unused = "the placeholder for go-address was called"

type Address struct{}

var Undef Address

const (
	ID byte = iota
	SECP256K1
	Actor
	BLS
	Delegated
)

func NewIDAddress(uint64) (Address, error)     { panic(unused) }
func (Address) Protocol() byte                 { panic(unused) }
func (Address) Bytes() []byte                  { panic(unused) }
func (Address) Payload() []byte                { panic(unused) }
func (*Address) MarshalCBOR(io.Writer) error   { panic(unused) }
func (*Address) UnmarshalCBOR(io.Reader) error { panic(unused) }
