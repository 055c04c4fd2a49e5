package fake

import (
	"math"
	"slices"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
)

// The cost model: a scalar is free, an object costs 1, a mutation 10, and a connection 2 plus its
// node's cost times floor(2 ln n). Recorded answers show amounts of money to be free, and a list to
// cost as much as one of its items. They also show nodes(ids:) charged once for all its ids, but
// Shopify does not document that, so here each id is charged.
const mutationCost = 10

func connectionCost(nodeCost, length int) int {
	return 2 + nodeCost*int(2*math.Log(float64(max(length, 2))))
}

var freeFields = []string{"edges", "pageInfo", "shopMoney", "presentmentMoney", "balanceDue", "totalBalance", "price", "value"}

func (q *query) ownCost(field *ast.Field) int {
	isMoney := len(field.Name) > 3 && field.Name[len(field.Name)-3:] == "Set"
	if len(field.SelectionSet) == 0 || isMoney || slices.Contains(freeFields, field.Name) {
		return 0
	}
	return 1
}

func (q *query) isConnection(field *ast.Field) bool {
	return slices.ContainsFunc(q.fields(field.SelectionSet, ""), func(f *ast.Field) bool { return f.Name == "edges" || f.Name == "nodes" })
}

func (q *query) requestedCost() int {
	if q.operation.Operation == ast.Mutation {
		return mutationCost
	}
	return max(q.worstCost(q.operation.SelectionSet), 1)
}

func (q *query) worstCost(selections ast.SelectionSet) (total int) {
	for _, field := range q.fields(selections, "") {
		args, below := q.arguments(field), q.worstCost(field.SelectionSet)
		if q.isConnection(field) {
			total += connectionCost(below, args.number("first"))
		} else {
			total += (q.ownCost(field) + below) * max(len(args.texts("ids")), 1)
		}
	}
	return total
}

// bucket refills in real time, whatever the shop's clock does.
type bucket struct {
	size, rate, level float64
	at                time.Time
}

func newBucket(size, rate float64) bucket { return bucket{size, rate, size, time.Now()} }

func (b *bucket) available() float64 { return min(b.size, b.level+time.Since(b.at).Seconds()*b.rate) }

func (b *bucket) take(points float64) { b.level, b.at = b.available()-points, time.Now() }
