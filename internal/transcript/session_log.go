package transcript

import "github.com/holdpoint/holdpoint/api/v1alpha1"

// MCPSessionEvent is one record of a session log. Exactly one of its fields is set.
type MCPSessionEvent struct {
	Opened *MCPSession `json:"opened,omitempty"`
	// Lost says that the server no longer has the session that was opened last.
	Lost bool `json:"lost,omitempty"`
	// Reported says that the session's owner has been told of the loss.
	Reported bool `json:"reported,omitempty"`
}

// MCPSession is one owner's session with one MCP server.
type MCPSession struct {
	ID       string `json:"id"`
	Protocol string `json:"protocol"`
	// Server is the name of the ToolServer, and ServerIdentity covers its UID, URL and credentials.
	Server         string `json:"server"`
	ServerIdentity string `json:"serverIdentity"`
	// URLDigest covers the URL alone, which is where the session can still be closed.
	URLDigest string          `json:"urlDigest,omitempty"`
	Owner     MCPSessionOwner `json:"owner"`
}

// MCPSessionOwner is whose calls share an MCP session. Exactly one of its fields is set.
type MCPSessionOwner struct {
	// AgentSession is the owner for each of its runs.
	AgentSession *v1alpha1.SessionRef `json:"agentSession,omitempty"`
	// Run is a run that is in no AgentSession.
	Run *v1alpha1.RunRef `json:"run,omitempty"`
	// Caller stands for an outside caller together with its requester.
	Caller string `json:"caller,omitempty"`
}
