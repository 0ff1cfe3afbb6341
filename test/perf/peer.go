package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// temporal runs the program in ./temporal while our cluster rests, and puts its figures beside ours.
func (b *bench) temporal(ctx context.Context) error {
	if b.decisions == nil || b.runsASecond == 0 {
		return errors.New("it needs the measures latency and throughput")
	}
	command := exec.CommandContext(ctx, filepath.Join(b.bin, "temporal-peer"), "-tool="+b.toolURL, "-model="+b.modelURL,
		fmt.Sprint("-samples=", b.samples), fmt.Sprint("-idle=", b.idle), fmt.Sprint("-runs=", b.runs), fmt.Sprint("-clients=", b.clients))
	command.Stderr = os.Stderr
	output, err := command.Output()
	var peer struct {
		Decisions   timings
		RunsASecond float64
	}
	if err := errors.Join(err, json.Unmarshal(output, &peer)); err != nil {
		return err
	}
	ours, theirs := b.decisions.quantile(0.5).Seconds()*1000, peer.Decisions.quantile(0.5).Seconds()*1000
	row("Decision to tool start", b.decisions.String(), "Temporal, from its signal: "+peer.Decisions.String(), fmt.Sprintf("%.2f×", ours/theirs))
	row("Runs a second", fmt.Sprintf("%.0f", b.runsASecond), fmt.Sprintf("Temporal: %.0f", peer.RunsASecond), fmt.Sprintf("%.2f×", b.runsASecond/peer.RunsASecond))
	if b.chart == "" {
		return nil
	}
	return os.WriteFile(b.chart, fmt.Appendf(nil, chartFrame,
		bars(0, "Decision to tool start, median ms (less is better)", ours, theirs), bars(90, "Whole runs a second (more is better)", b.runsASecond, peer.RunsASecond)), 0o600)
}

const chartFrame = `<svg xmlns="http://www.w3.org/2000/svg" width="560" height="180" font-family="sans-serif" font-size="14">
<rect width="560" height="180" fill="white"/>
%s%s</svg>
`

func bars(top int, title string, ours, theirs float64) string {
	text := fmt.Sprintf(`<text x="10" y="%d" font-weight="bold">%s</text>`+"\n", top+22, title)
	for i, value := range []float64{ours, theirs} {
		y, width := top+32+24*i, 340*value/max(ours, theirs)
		text += fmt.Sprintf(`<text x="10" y="%d">%s</text><rect x="160" y="%d" width="%.0f" height="18" fill="%s"/><text x="%.0f" y="%[1]d">%.1[7]f</text>`+"\n",
			y+14, []string{"Holdpoint", "Temporal dev server"}[i], y, width, []string{"#2563eb", "#9ca3af"}[i], 168+width, value)
	}
	return text
}
