package admin

import (
	"strings"
	"time"

	"github.com/vektah/gqlparser/v2/ast"
	"github.com/vektah/gqlparser/v2/formatter"
	"github.com/vektah/gqlparser/v2/parser"
)

// ExportQuery returns the text of a bulk job for the orders changed since a time. A job takes no
// variables, so they are written out, along with the fragments and conditions.
func ExportQuery(since time.Time, parts Parts) string {
	document, err := parser.ParseQuery(&ast.Source{Input: ExportOrders_Operation})
	if err != nil {
		panic(err) // The operation is a generated constant.
	}
	expander := expander{fragments: document.Fragments, included: map[string]bool{
		"customers": parts.Customers, "products": parts.Products, "services": parts.Services, "locations": parts.Locations,
		"staff": parts.Staff, "terms": parts.Terms, "metafields": parts.Metafields,
	}}
	selections := expander.expand(document.Operations[0].SelectionSet)
	selections[0].(*ast.Field).Arguments.ForName("query").Value = &ast.Value{Kind: ast.StringValue, Raw: changedSince(since)}

	var query strings.Builder
	formatter.NewFormatter(&query, formatter.WithIndent("")).FormatQueryDocument(&ast.QueryDocument{
		Operations: ast.OperationList{{Operation: ast.Query, SelectionSet: selections}},
	})
	return strings.Join(strings.Fields(query.String()), " ")
}

type expander struct {
	fragments ast.FragmentDefinitionList
	included  map[string]bool
}

func (e expander) expand(selections ast.SelectionSet) ast.SelectionSet {
	var expanded ast.SelectionSet
	for _, selection := range selections {
		switch selection := selection.(type) {
		case *ast.FragmentSpread:
			// Each is spread on its own type, so its fields can stand in its place.
			expanded = append(expanded, e.expand(e.fragments.ForName(selection.Name).SelectionSet)...)
		case *ast.InlineFragment:
			expanded = append(expanded, &ast.InlineFragment{TypeCondition: selection.TypeCondition, SelectionSet: e.expand(selection.SelectionSet)})
		case *ast.Field:
			if condition := selection.Directives.ForName("include"); condition == nil || e.included[condition.Arguments.ForName("if").Value.Raw] {
				expanded = append(expanded, &ast.Field{Name: selection.Name, Arguments: selection.Arguments, SelectionSet: e.expand(selection.SelectionSet)})
			}
		}
	}
	return expanded
}
