package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart's measures, in pixels.
const (
	margin      = 20
	panelWidth  = 430
	titleHeight = 28
	barPitch    = 22
	nameWidth   = 72
	longestBar  = 190
	legendSpace = 44
)

// chart draws the headline rows as panels of bars, two abreast. It has a
// background of its own, to be legible on a dark page.
func chart(r *results) string {
	panels := slices.DeleteFunc(rows(r), func(each row) bool { return !each.chart })
	names := r.contenders()
	panelHeight := titleHeight + len(names)*barPitch + margin
	width, height := 2*panelWidth+2*margin, margin+(len(panels)+1)/2*panelHeight+legendSpace

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" `+
		`font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">`+"\n", width, height)
	svg.WriteString("<title>routegate beside the stock managers, on mock clouds</title>\n")
	fmt.Fprintf(&svg, `<rect width="%d" height="%d" rx="8" fill="#fff"/>`+"\n", width, height)
	for i, panel := range panels {
		fmt.Fprintf(&svg, `<g transform="translate(%d %d)">`+"\n", margin+i%2*panelWidth, margin+i/2*panelHeight)
		drawPanel(&svg, panel, names)
		svg.WriteString("</g>\n")
	}
	for i, line := range []string{
		"Shorter is better; each panel has its own scale. Mock clouds: a call takes 20 ms, and a route write 0.2 s on AWS and 2 s on GCE.",
		"Peers: cloud-provider-aws, and on GCE the stock controllers; as shipped, tuned, and tuned with the stock watch.",
	} {
		fmt.Fprintf(&svg, `<text x="%d" y="%d" font-size="12" fill="#59636e">%s</text>`+"\n", margin, height-legendSpace+10+17*i, line)
	}
	return svg.String() + "</svg>\n"
}

func drawPanel(svg *strings.Builder, panel row, names []string) {
	fmt.Fprintf(svg, `<text y="14" font-size="14" font-weight="bold">%s</text>`+"\n", html.EscapeString(panel.label))
	var highest float64
	for _, c := range panel.cells {
		highest = max(highest, c.value)
	}
	y := titleHeight
	for _, name := range names {
		c, ran := panel.cells[name]
		if !ran {
			continue
		}
		length, colour, weight := 1.5, "#afb8c1", "normal"
		if highest > 0 {
			length = max(length, longestBar*c.value/highest)
		}
		if name == routegate.name {
			colour, weight = "#0969da", "bold"
		}
		fmt.Fprintf(svg, `<g font-weight="%s"><text y="%d">%s</text><rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/><text x="%.1f" y="%[2]d">%[9]s</text></g>`+"\n",
			weight, y+12, html.EscapeString(name), nameWidth, y, length, colour, nameWidth+length+6, html.EscapeString(panel.text(name)))
		y += barPitch
	}
}
