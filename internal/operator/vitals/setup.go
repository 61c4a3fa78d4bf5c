package vitals

// Setup is what a newcomer needs to know before the first hit.
type Setup struct {
	// Listen holds the addresses that clients connect to.
	Listen    []string   `json:"listen"`
	Databases []Database `json:"databases"`
}

// Database is one database's switch, and the settings of its queries that no policy matches.
type Database struct {
	Name string `json:"name"`
	On   bool   `json:"on"`
	// Imposed says that the config file decides the switch.
	Imposed        bool    `json:"imposed"`
	Extended       bool    `json:"extended"`
	MaxStalenessMS float64 `json:"max_staleness_ms"`
	// Policies counts those that can give some of its queries other settings.
	Policies int `json:"policies"`
}
