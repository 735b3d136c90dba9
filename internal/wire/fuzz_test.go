package wire

import (
	"bytes"
	"errors"
	"io"
	"reflect"
	"slices"
	"testing"
)

// fill gives a value to all that gob can see in v.
func fill(v reflect.Value) {
	switch {
	case !v.CanSet():
	case v.CanInt():
		v.SetInt(1)
	case v.CanUint():
		v.SetUint(1)
	case v.CanFloat():
		v.SetFloat(0.5)
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString("a")
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case v.Kind() == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		fill(key)
		fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(field)
		}
	}
}

// receiveAll reads a peer's bytes to their end, or to the first that make no sense.
func receiveAll(t *testing.T, data []byte) (messages []Message) {
	c := open(t, recording{bytes.NewReader(data)}, patient)
	for range len(data) + 1 {
		batch, err := c.Receive()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, ErrGarbled):
			return messages
		case err != nil || len(batch) == 0:
			t.Fatalf("got %v, %v", batch, err)
		}
		messages = append(messages, batch...)
	}
	t.Fatal("there were more batches than bytes")
	return nil
}

// The bytes are tried as a whole stream, and as one message after a sound start. There they get their lengths and
// gob's long description of the types for nothing, or few changes would reach a message's fields.
func FuzzFrames(f *testing.F) {
	opening := encoded(f, Message{})
	afterOpening := func(value []byte) []byte {
		length := []byte{0xfe, byte(len(value) >> 8), byte(len(value))} // gob's, in two bytes
		return slices.Concat(frame(opening), frame(nil), frame(append(length, value...)))
	}
	seeds := map[string]Message{}
	for i := range reflect.TypeFor[Message]().NumField() {
		var m Message
		fill(reflect.ValueOf(&m).Elem().Field(i))
		value := encoded(f, Message{}, m)[len(opening):]
		if value[0] >= 0x80 { // its length takes more bytes
			value = value[-int8(value[0]):]
		}
		seeds[string(value[1:])] = m
		f.Add(value[1:])
	}
	f.Add(frame(encoded(f, Message{Hello: &Hello{Version: Version, Node: "n1"}}, Message{Start: &Spec{Argv: []string{"true"}}})))
	f.Add(append(frame(nil), frame([]byte{0xf8, 0xff})...))
	f.Add(frame([]byte("abc"))[:5])
	f.Add([]byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, data []byte) {
		messages := append(receiveAll(t, data), receiveAll(t, afterOpening(data))...)
		if want, isSeed := seeds[string(data)]; isSeed && !reflect.DeepEqual(messages[len(messages)-1], want) {
			t.Fatalf("the seed for %+v gives %+v", want, messages)
		}
		if again := receiveAll(t, frame(encoded(t, messages...))); len(again) != len(messages) {
			t.Fatalf("%+v was received, and sent again gives %+v", messages, again)
		}
	})
}
