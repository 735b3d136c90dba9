package wire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A frame is a length of four bytes and then a batch of messages in gob, which unlike JSON carries
// any bytes in a string. An empty frame is a heartbeat.
const (
	headerSize = 4
	batchSize  = 1 << 20 // a frame takes no more messages once it is this long
	maxFrame   = 16 << 20
)

// Errors of [Conn.Receive], beside those of the stream.
var (
	ErrSilent  = errors.New("the peer has said nothing for too long")
	ErrGarbled = errors.New("unreadable message")
)

// Pulse says how a silent peer is noticed.
type Pulse struct {
	LostAfter time.Duration
}

// Beat is the time between heartbeats.
func (p Pulse) Beat() time.Duration {
	return max(min(p.LostAfter/10, 3*time.Second), time.Millisecond)
}

// Beats is the number of silent beats after which a peer is lost. Counting beats instead of reading
// the clock lets a job be suspended and continued as a whole.
func (p Pulse) Beats() int { return int(p.LostAfter / p.Beat()) }

// Conn is one end of a connection. Send may be called from any goroutine, and Receive from one.
type Conn struct {
	stream io.ReadWriteCloser
	closed chan struct{}
	close  func()

	mu     sync.Mutex
	outbox []Message
	wake   chan struct{}

	reader    *bufio.Reader
	frame     bytes.Buffer
	decoder   *gob.Decoder
	listening atomic.Bool // a reader that is busy elsewhere says nothing about the peer
	silence   atomic.Int64
	gaveUp    atomic.Bool
}

// NewConn takes stream over, and keeps it alive until Close.
func NewConn(stream io.ReadWriteCloser, pulse Pulse) *Conn {
	c := &Conn{stream: stream, closed: make(chan struct{}), wake: make(chan struct{}, 1), reader: bufio.NewReader(stream)}
	c.decoder = gob.NewDecoder(&c.frame)
	c.close = sync.OnceFunc(func() {
		close(c.closed)
		_ = stream.Close() // nothing more is wanted of it
	})
	go c.write()
	go c.watch(pulse)
	return c
}

// Send queues messages and never waits. If they cannot be delivered, Receive will fail.
func (c *Conn) Send(messages ...Message) {
	c.mu.Lock()
	c.outbox = append(c.outbox, messages...)
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Close drops the connection at once, with whatever is still queued.
func (c *Conn) Close() { c.close() }

// Receive waits for the next batch, which is never empty.
func (c *Conn) Receive() ([]Message, error) {
	if err := c.readFrame(); err != nil {
		if c.gaveUp.Load() {
			return nil, ErrSilent
		}
		return nil, err
	}
	var batch []Message
	for c.frame.Len() > 0 {
		batch = append(batch, Message{})
		if err := c.decoder.Decode(&batch[len(batch)-1]); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrGarbled, err)
		}
	}
	return batch, nil
}

func (c *Conn) readFrame() error {
	c.listening.Store(true)
	defer c.listening.Store(false)
	for c.frame.Reset(); c.frame.Len() == 0; c.silence.Store(0) {
		var header [headerSize]byte
		if _, err := io.ReadFull(c.reader, header[:]); err != nil {
			return err
		}
		size := int(binary.BigEndian.Uint32(header[:]))
		if size > maxFrame {
			return fmt.Errorf("%w: a frame of %d bytes is over the limit of %d", ErrGarbled, size, maxFrame)
		}
		c.frame.Grow(size)
		body := c.frame.AvailableBuffer()[:size]
		if _, err := io.ReadFull(c.reader, body); err != nil {
			return err
		}
		c.frame.Write(body)
	}
	return nil
}

func (c *Conn) write() {
	var frame bytes.Buffer
	encoder := gob.NewEncoder(&frame)
	var queued []Message
	for {
		select {
		case <-c.closed:
			return
		case <-c.wake:
		}
		c.mu.Lock()
		queued, c.outbox = c.outbox, queued[:0]
		c.mu.Unlock()
		for next, more := 0, true; more; more = next < len(queued) {
			frame.Reset()
			frame.Write(make([]byte, headerSize))
			for ; next < len(queued) && frame.Len() < batchSize; next++ {
				if encoder.Encode(&queued[next]) != nil {
					c.Close()
					return
				}
			}
			binary.BigEndian.PutUint32(frame.Bytes(), uint32(frame.Len()-headerSize))
			if _, err := c.stream.Write(frame.Bytes()); err != nil {
				return // the reader meets the same end, after what the peer last said
			}
		}
		queued = slices.Delete(queued, 0, len(queued))
	}
}

func (c *Conn) watch(pulse Pulse) {
	beat := time.NewTicker(pulse.Beat())
	defer beat.Stop()
	for {
		select {
		case <-c.closed:
			return
		case <-beat.C:
		}
		c.Send()
		if c.listening.Load() && c.silence.Add(1) > int64(pulse.Beats()) {
			c.gaveUp.Store(true)
			c.Close()
		}
	}
}
